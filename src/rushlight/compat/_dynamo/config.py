"""The switches of PyTorch's tracer that scripts often set. They are kept, and change nothing."""

cache_size_limit = recompile_limit = 8
accumulated_cache_size_limit = accumulated_recompile_limit = 256
automatic_dynamic_shapes = optimize_ddp = True
capture_dynamic_output_shape_ops = capture_scalar_outputs = compiled_autograd = suppress_errors = verbose = False
