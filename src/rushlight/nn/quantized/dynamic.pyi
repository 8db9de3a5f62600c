# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
from rushlight.compat.nn.quantized.dynamic import *
