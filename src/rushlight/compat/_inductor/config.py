"""The switches of PyTorch's code generator that scripts often set. They are kept, and change nothing."""

from types import SimpleNamespace

epilogue_fusion = fx_graph_cache = True
coordinate_descent_check_all_directions = coordinate_descent_tuning = False
conv_1x1_as_mm = freezing = max_autotune = False
triton = SimpleNamespace(cudagraphs=False, cudagraph_trees=True, unique_kernel_names=True)
