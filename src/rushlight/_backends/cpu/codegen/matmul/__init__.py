"""LLVM IR for the routines of matrix products."""
