"""Optimizers and learning-rate schedules. They are written in ordinary ops, so `compile` captures their steps."""

from rushlight.optim import lr_scheduler
from rushlight.optim.adam import Adam
from rushlight.optim.adamw import AdamW
from rushlight.optim.optimizer import Optimizer
from rushlight.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]
