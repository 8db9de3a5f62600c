"""Neural networks: modules, layers, activations and losses."""

from rushlight.nn import functional, grad, init, modules, parallel, utils  # noqa: F401
from rushlight.nn.modules import *  # noqa: F403
from rushlight.nn.parallel import DataParallel as DataParallel
from rushlight.nn.parameter import Buffer as Buffer
from rushlight.nn.parameter import Parameter as Parameter
from rushlight.nn.parameter import UninitializedBuffer as UninitializedBuffer
from rushlight.nn.parameter import UninitializedParameter as UninitializedParameter
