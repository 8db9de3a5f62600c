"""Attention as one routine each way, and the pass that finds it in a graph."""
