# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
from rushlight.compat._dynamo._trace_wrapped_higher_order_op import *
