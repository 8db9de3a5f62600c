"""Deferred mode: Python always runs, ops are recorded, and they run together once a value is needed."""
