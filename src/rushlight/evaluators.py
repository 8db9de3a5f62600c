"""Evaluators run the nodes of graphs. Each node goes to the one of highest priority that has its op and device."""

# ruff: noqa: F401
from functools import partial as _partial
from importlib import import_module as _import_module

from rushlight._backends.executable import ArrayExecutable, Executable
from rushlight._backends.protocol import OP_IMPORTERS as _OP_IMPORTERS
from rushlight._backends.protocol import Evaluator, op_name
from rushlight._backends.reference import ReferenceEvaluator
from rushlight._backends.registry import available, default_device, get, query_device, register, unregister

# The modules that declare ops when they are first used.
_WITH_OPS = "_ops.sparse distributed distributions graph nn.modules._rnn_scan vision._codecs vision.models"
_OP_IMPORTERS.extend(_partial(_import_module, f"rushlight.{name}") for name in _WITH_OPS.split())
