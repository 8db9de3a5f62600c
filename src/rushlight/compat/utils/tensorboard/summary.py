"""Summaries for code that hands them to a writer's `file_writer` itself."""

from rushlight.utils.tensorboard.writer import hparams

__all__ = ["hparams"]
