"""LLVM IR for the routines of attention."""
