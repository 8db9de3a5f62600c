"""From a graph to a program of loop kernels. Nothing here knows LLVM."""
