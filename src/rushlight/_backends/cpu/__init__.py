"""The native evaluator: graphs become loop kernels, LLVM IR and one native call.

Higher layers reach it through the evaluator protocol, apart from four modules: `object_file` for export to C, `profile`
for `explain`, `pointer_comparison` for guards, and `eager`, which plugs itself in under large ops.
"""
