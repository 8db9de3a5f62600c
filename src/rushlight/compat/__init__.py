"""Running code that was written for PyTorch, and all that exists only because PyTorch has the name.

`compat/cuda` is the module `rushlight.cuda`, `compat/nn/attention.py` is `rushlight.nn.attention`, and so on: see
`_overlay.py`. Import them under those names.
"""

from rushlight.compat._aliases import install

__all__ = ["install"]
