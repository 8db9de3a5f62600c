"""Tracing a call, and running its graph again in place of its Python."""
