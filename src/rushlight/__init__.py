"""Rushlight: a small deep-learning framework with PyTorch's API and a native compiler."""
