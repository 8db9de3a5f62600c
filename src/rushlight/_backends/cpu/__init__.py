"""The native evaluator: graphs become loop kernels, LLVM IR and one native call."""
