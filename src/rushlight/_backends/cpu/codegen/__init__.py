"""LLVM IR for each kind of routine."""
