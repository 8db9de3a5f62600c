"""Collectives that give their results, and have gradients."""
