"""`SummaryWriter`. tensorboardX builds most summaries, and rewrites their tags, so those are put back."""

from __future__ import annotations

import functools
import os
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from tensorboardX import summary as summaries
from tensorboardX.proto.event_pb2 import SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.utils import figure_to_image

from rushlight._core import dtypes, observers
from rushlight._core.errors import ShapeError, UnsupportedError, ValueRangeError
from rushlight._core.location import warn
from rushlight._core.tensor import Tensor
from rushlight.utils.tensorboard import _media
from rushlight.utils.tensorboard._events import EventFile
from rushlight.utils.tensorboard._projector import Projector

_Step = int | Tensor | None
_Time = float | None
# The edges of TensorFlow's buckets grow by a tenth, from 1e-12 to 1e20.
_EDGES = np.cumprod([1e-12, *[1.1] * 773])
_TENSORFLOW_BINS = np.concatenate([-_EDGES[::-1], [0], _EDGES])


def _plain(value: Any) -> Any:
    """The value with each tensor in it as an array, or as a number if it has no dimensions."""
    if isinstance(value, Tensor):
        value = (value.detach().float() if value.dtype in dtypes.HALVES else value.detach()).numpy()
    if isinstance(value, np.ndarray | np.generic):
        return value if value.ndim else value.item()
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _array(value: Any) -> Any:
    return None if value is None else np.asarray(_plain(value))


def _scalar(tag: str, value: Any) -> Any:
    array = _array(value)
    if array is None or array.size != 1:
        raise ShapeError(f"the scalar {tag!r} must be one number, got {value if array is None else array.shape}")
    return Summary(value=[Summary.Value(tag=tag, simple_value=float(array.item()))])


def _tagged(tag: str, summary: Any) -> Any:
    summary.value[0].tag = tag
    return summary


def _setting(value: Any) -> Any:
    """The table holds numbers, truth values and text, and tensorboardX would drop anything else."""
    plain = _plain(value)
    plain = plain.item() if isinstance(plain, np.ndarray) and plain.size == 1 else plain
    return plain if plain is None or isinstance(plain, int | float | str) or callable(plain) else str(value)


def hparams(
    hparam_dict: Mapping[str, Any],
    metric_dict: Mapping[str, Any],
    hparam_domain_discrete: Mapping[str, list[Any]] | None = None,
) -> Any:
    """The three summaries that enter a run in the table of hyperparameters: the experiment, its start and its end."""
    if hparam_domain_discrete:
        raise UnsupportedError("add_hparams cannot store hparam_domain_discrete; leave it out")
    return summaries.hparams({name: _setting(value) for name, value in hparam_dict.items()}, metric_dict)


class SummaryWriter:
    """Writes events to `log_dir`, by default `runs/` with the time, the host's name and `comment`.

    An event is in its file when the call returns, so `max_queue` changes nothing. `flush_secs` spaces the uploads to
    an `s3://` or `gs://` folder. TensorBoard hides the events of earlier writers from `purge_step` on.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        default = os.path.join("runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}")
        self.log_dir = os.fspath(log_dir or default)
        self.purge_step, self.max_queue = purge_step, max_queue
        self.flush_secs, self.filename_suffix = flush_secs, filename_suffix
        self._files: dict[str, EventFile] = {}
        self._file("")
        if purge_step is not None:
            self._file("").add(purge_step, session_log=SessionLog(status=SessionLog.START))

    def _file(self, run: str) -> EventFile:
        observers.unreplayable("it writes a TensorBoard log")
        if run not in self._files:
            self._files[run] = EventFile(os.path.join(self.log_dir, run), self.filename_suffix, self.flush_secs)
        return self._files[run]

    def _get_file_writer(self) -> EventFile:
        return self._file("")

    file_writer = property(_get_file_writer, doc="The file of events, which takes ready summaries.")

    def _add(self, summary: Any, step: _Step = None, walltime: _Time = None, run: str = "") -> None:
        self._file(run).add_summary(summary, step, walltime)

    @functools.cached_property
    def _projector(self) -> Projector:
        return Projector(self.log_dir)

    def get_logdir(self) -> str:
        """The folder that the events go to."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: _Step = None,
        walltime: _Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Add a point to a curve. TensorBoard shows both styles alike."""
        if double_precision:
            raise UnsupportedError("add_scalar stores float32, so double_precision must be False")
        self._add(_scalar(tag, scalar_value), global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[str, Any], global_step: _Step = None, walltime: _Time = None
    ) -> None:
        """Add a point to each of several curves in one chart. Each curve is a run of its own."""
        for tag, value in tag_scalar_dict.items():
            self._add(_scalar(main_tag, value), global_step, walltime, f"{main_tag.replace('/', '_')}_{tag}")

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, list[Any]] | None = None,
        run_name: str | None = None,
        global_step: _Step = None,
    ) -> None:
        """Add a run's settings and results to the table of hyperparameters."""
        table = hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        with SummaryWriter(os.path.join(self.log_dir, run_name or str(time.time()))) as run:
            for summary in table:
                run._add(summary)
            for tag, value in metric_dict.items():
                run.add_scalar(tag, value, global_step)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: _Step = None,
        bins: Any = "tensorflow",
        walltime: _Time = None,
        max_bins: int | None = None,
    ) -> None:
        """Add the distribution of some values. `bins` is "tensorflow", or as for `numpy.histogram`."""
        edges = _TENSORFLOW_BINS if isinstance(bins, str) and bins == "tensorflow" else _plain(bins)
        self._add(_tagged(tag, summaries.histogram(tag, _array(values), edges, max_bins)), global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: Any,
        max: Any,
        num: Any,
        sum: Any,
        sum_squares: Any,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: _Step = None,
        walltime: _Time = None,
    ) -> None:
        """Add a histogram that is already counted, with the upper limit of each bucket."""
        if len(bucket_limits) != len(bucket_counts):
            raise ValueRangeError(f"got {len(bucket_limits)} bucket_limits for {len(bucket_counts)} bucket_counts")
        fields = _plain([min, max, num, sum, sum_squares, bucket_limits, bucket_counts])
        self._add(summaries.histogram_raw(tag, *fields), global_step, walltime)

    def add_image(
        self, tag: str, img_tensor: Any, global_step: _Step = None, walltime: _Time = None, dataformats: str = "CHW"
    ) -> None:
        """Add an image: uint8 from 0 to 255, or else clamped to [0, 1]. `dataformats` names its axes."""
        summary = summaries.image(tag, _media.levels(_array(img_tensor)), dataformats=dataformats)
        self._add(_tagged(tag, summary), global_step, walltime)

    def add_images(
        self, tag: str, img_tensor: Any, global_step: _Step = None, walltime: _Time = None, dataformats: str = "NCHW"
    ) -> None:
        """`add_image` of a batch or a list, in a grid of eight columns."""
        is_list = isinstance(img_tensor, list) and "N" not in dataformats.upper()
        self.add_image(tag, img_tensor, global_step, walltime, f"N{dataformats}" if is_list else dataformats)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: _Step = None,
        walltime: _Time = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Sequence[str] | str | None = None,
    ) -> None:
        """`add_image`, with a rectangle for each row of (left, top, right, bottom)."""
        boxes, labels = _array(box_tensor), [labels] if isinstance(labels, str) else labels
        if labels is not None and len(labels) != len(boxes):
            raise ValueRangeError(f"got {len(labels)} labels for {len(boxes)} boxes")
        summary = summaries.image_boxes(tag, _media.levels(_array(img_tensor)), boxes, rescale, dataformats, labels)
        self._add(_tagged(tag, summary), global_step, walltime)

    def add_figure(
        self, tag: str, figure: Any, global_step: _Step = None, close: bool = True, walltime: _Time = None
    ) -> None:
        """Add a Matplotlib figure, or a list of them, as an image."""
        axes = "NCHW" if isinstance(figure, list) else "CHW"
        self.add_image(tag, figure_to_image(figure, close), global_step, walltime, axes)

    def add_video(
        self, tag: str, vid_tensor: Any, global_step: _Step = None, fps: float = 4, walltime: _Time = None
    ) -> None:
        """Add clips of (batch, frames, channels, height, width), with values as for `add_image`."""
        value = Summary.Value(tag=tag, image=_media.video(_array(vid_tensor), fps))
        self._add(Summary(value=[value]), global_step, walltime)

    def add_audio(
        self, tag: str, snd_tensor: Any, global_step: _Step = None, sample_rate: int = 44100, walltime: _Time = None
    ) -> None:
        """Add a sound, whose samples are clamped to [-1, 1]."""
        value = Summary.Value(tag=tag, audio=_media.audio(_array(snd_tensor), sample_rate))
        self._add(Summary(value=[value]), global_step, walltime)

    def add_text(self, tag: str, text_string: str, global_step: _Step = None, walltime: _Time = None) -> None:
        """Add some Markdown."""
        self._add(summaries.text(tag, text_string), global_step, walltime)

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        """Warn that no graph is logged: TensorBoard's view of one is made from TorchScript."""
        warn("add_graph logs nothing, since Rushlight has no TorchScript; rushlight.graph can draw a model")

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: _Step = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Add the rows of `mat` as points for the projector, each with a label or a row of them, and an image."""
        observers.unreplayable("it writes a TensorBoard log")
        step = 0 if global_step is None else int(global_step)
        self._projector.add(tag, step, _array(mat), _plain(metadata), metadata_header, _array(label_img))

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: _Step = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: _Time = None,
    ) -> None:
        """Add the precision and recall of probabilities against labels of 0 and 1."""
        summary = summaries.pr_curve(tag, _array(labels), _array(predictions), num_thresholds, _array(weights))
        self._add(summary, global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: _Step = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: _Time = None,
    ) -> None:
        """Add a curve of precision and recall that is already counted, and so needs no `weights`."""
        counts = true_positive_counts, false_positive_counts, true_negative_counts, false_negative_counts
        summary = summaries.pr_curve_raw(tag, *map(_array, (*counts, precision, recall)), num_thresholds)
        self._add(summary, global_step, walltime)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> None:
        """Lay out charts of several tags, as `{category: {title: ["Multiline" or "Margin", tags]}}`."""
        self._add(summaries.custom_scalars(layout))

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one chart with a line for each tag."""
        self.add_custom_scalars({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one chart of three tags: a value, and its lower and upper bounds."""
        self.add_custom_scalars({category: {title: ["Margin", tags]}})

    def add_mesh(
        self,
        tag: str,
        vertices: Any,
        colors: Any = None,
        faces: Any = None,
        config_dict: Mapping[str, Any] | None = None,
        global_step: _Step = None,
        walltime: _Time = None,
    ) -> None:
        """Add a batch of meshes or point clouds. Each array is (batch, count, 3)."""
        summary = summaries.mesh(tag, _array(vertices), _array(colors), _array(faces), config_dict or {})
        self._add(summary, global_step, walltime)

    def flush(self) -> None:
        """Upload what a remote folder lacks. A local one has everything already."""
        observers.unreplayable("it writes a TensorBoard log")
        for file in list(self._files.values()):
            file.flush()

    def close(self) -> None:
        """Close the files. A later event starts a new one."""
        observers.unreplayable("it writes a TensorBoard log")
        while self._files:
            self._files.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
