"""Transforms of functions, which nest and compose with each other, with the tape and with `compile`."""

# ruff: noqa: F401
from rushlight.func._jacobians import hessian, jacfwd, jacrev
from rushlight.func._jvp import jvp
from rushlight.func._modules import functional_call, replace_all_batch_norm_modules_, stack_module_state
from rushlight.func._vjp import grad, grad_and_value, linearize, vjp
from rushlight.func._vmap import vmap
