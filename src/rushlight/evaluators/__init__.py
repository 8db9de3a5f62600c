"""Evaluators run graphs."""
