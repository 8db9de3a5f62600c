"""LLVM IR for the contraction, which does all the passes of a convolution."""
