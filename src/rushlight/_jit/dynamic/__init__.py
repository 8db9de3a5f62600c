"""Replaying one trace at many sizes."""
