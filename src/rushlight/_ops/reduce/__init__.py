"""Ops that combine or order the elements along dimensions: reductions, scans and sorts."""
