"""Resizing, pooling, signals, complex numbers and packed sequences in ONNX Runtime, at any size."""

import functools

import pytest
from support.export import arrays_of, onnx_function
from support.tracing import assert_arrays_close, normal

import rushlight
from rushlight import fft, nn
from rushlight.errors import UnsupportedError
from rushlight.nn.utils import rnn

F = nn.functional


def check(function, example, *others, **options):
    """Export for the example's shape, and then with the axes dynamic in which the others differ. Gives both's ops."""
    axes = {axis: f"n{axis}" for axis, sizes in enumerate(zip(example, *others, strict=True)) if len(set(sizes)) > 1}
    fixed = onnx_function(function, normal(*example), **options)
    dynamic = onnx_function(function, normal(*example), dynamic_shapes=(axes,), **options)
    for run, shape in ((fixed, example), *((dynamic, each) for each in (example, *others))):
        x = normal(*shape, seed=1)
        assert_arrays_close(run(x), arrays_of(function(x)))
    return fixed.ops, dynamic.ops


IMAGES = (1, 2, 8, 8), (2, 2, 5, 23), (1, 2, 40, 4)


@pytest.mark.parametrize("opset", [11, 20])
@pytest.mark.parametrize(
    "options",
    [
        {"scale_factor": 2},
        {"scale_factor": (1, 3)},
        {"scale_factor": 2, "mode": "bilinear"},
        {"scale_factor": 0.5, "mode": "bilinear"},
        {"size": (7, 13), "mode": "bilinear"},
        {"size": (1, 13), "mode": "bilinear", "align_corners": True},
        {"size": (7, 13), "mode": "bicubic"},
        {"size": (9, 5), "mode": "bicubic", "align_corners": True},
    ],
    ids=str,
)
def test_resizing_is_one_node(options, opset):
    for ops in check(functools.partial(F.interpolate, **options), *IMAGES, opset_version=opset):
        assert ops["Resize"] == 1


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic", "area"])
@pytest.mark.parametrize("options", [{"size": (41, 6)}, {"scale_factor": 1.25}, {"scale_factor": (3, 0.75)}], ids=str)
def test_resizing_by_any_ratio(mode, options):
    check(lambda x: F.interpolate(x, mode=mode, **options), *IMAGES, (1, 2, 3, 2))


@pytest.mark.parametrize(
    ("mode", "shapes"), [("linear", [(1, 2, 6), (2, 2, 1)]), ("trilinear", [(1, 2, 3, 4, 5), (2, 2, 1, 7, 2)])]
)
def test_resizing_signals_and_volumes(mode, shapes):
    check(
        lambda x: [F.interpolate(x, [size + 3 for size in x.shape[2:]], mode=each) for each in (mode, "nearest")],
        *shapes,
    )


@pytest.mark.parametrize("size", [1, 3, (None, 2), (6, 7)], ids=str)
def test_adaptive_pooling(size):
    check(lambda x: (F.adaptive_avg_pool2d(x, size), F.adaptive_max_pool2d(x, size)), *IMAGES, (1, 2, 1, 1))


def test_pooling_with_windows_that_follow_the_size():
    def pooled(x):
        whole = F.max_pool2d(x, x.shape[2:]), F.avg_pool2d(x, x.shape[2:]), *F.adaptive_max_pool2d(x, 2, True)
        return *whole, F.max_pool2d(x, 3, 2, ceil_mode=True), F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)

    check(pooled, *IMAGES)


@pytest.mark.parametrize("opset", [17, 20])
def test_fourier_transforms(opset):
    def transforms(x):
        z = fft.rfft(x)
        spectra = z, fft.rfft(x, 12, norm="ortho"), fft.fft(x, dim=0), fft.ifft2(z), fft.rfft2(x, norm="forward")
        return *map(rushlight.view_as_real, spectra), fft.irfft(z, x.shape[1]), fft.irfft2(z, x.shape, norm="ortho")

    check(transforms, (3, 8), (1, 1), (2, 2), (4, 15), (2, 400), opset_version=opset)


def test_a_spectrogram_and_its_inverse():
    window = rushlight.hann_window(20)

    def filtered(x):
        spectra = rushlight.stft(x, 20, 5, window=window, return_complex=True)
        return spectra.abs() ** 2, rushlight.istft(spectra * 0.5j, 20, 5, window=window, length=x.shape[1])

    check(filtered, (2, 64), (1, 11), (3, 333))


def test_complex_arithmetic():
    turns = rushlight.polar(rushlight.ones(3), normal(3))

    def computed(x):
        z = rushlight.view_as_complex(x)
        results = z * turns - 2j, z / (z.conj() + 3), z.exp(), z.log(), z.sqrt(), 1 / z, z @ z.mH, z.sum(0), z.mean()
        moved = rushlight.cat([z, z.flip(0)]).t(), z.where(z.real > 0, -z), z[:, [2, 0]], x[..., 0].to(z.dtype), z**2
        return *(rushlight.view_as_real(each) for each in (*results, *moved)), z.abs(), z.angle(), z == z.conj()

    check(computed, (4, 3, 2), (1, 3, 2), (9, 3, 2))


def test_complex_inputs_and_outputs_are_pairs():
    z = rushlight.view_as_complex(normal(3, 2))
    (got,) = rushlight.onnx.export(lambda each: each * z, z.clone(), verify=True)(z.conj().resolve_conj())
    assert_arrays_close(arrays_of(got), arrays_of(rushlight.view_as_real(z.conj() * z)))


def test_a_u_net_takes_multiples_of_its_stride():
    mixed, up = nn.Conv2d(4, 2, 3, padding=1), nn.ConvTranspose2d(2, 2, 2, 2)

    def u_net(x, depth=2):
        return mixed(rushlight.cat([x, up(u_net(F.max_pool2d(x, 2), depth - 1))], 1)) if depth else x

    check(u_net, (1, 2, 8, 8), (2, 2, 4, 28))


def test_images_are_padded_and_restored_at_any_size():
    down, up = nn.Conv2d(2, 2, 3, 2, 1), nn.ConvTranspose2d(2, 2, 3, 2, 1)

    def restored(x):
        padded = F.pad(x, (0, -x.shape[3] % 8, 0, -x.shape[2] % 8), "reflect")
        return padded, up(down(x), output_size=x.shape)

    check(restored, (1, 2, 16, 16), (2, 2, 8, 40), (1, 2, 17, 30), (1, 2, 5, 8))


def test_integers_are_sorted_at_any_length():
    check(lambda x: (x * 10).long().sort().values, (5,), (1,), (40_000,))


def test_medians():
    def ranked(x):
        return (
            x.median(),
            *x.median(1),
            *x.where(x > 0, rushlight.nan).nanmedian(0)[:1],
            *x.kthvalue(1),
            x.quantile(0.3),
        )

    check(ranked, (3, 4), (1, 1), (6, 41))


@pytest.mark.parametrize("total_length", [False, True])
@pytest.mark.parametrize(
    ("kind", "is_sorted"), [(nn.LSTM, False), (nn.GRU, True), (functools.partial(nn.LSTM, proj_size=2), False)]
)
def test_packed_sequences_of_any_lengths(kind, is_sorted, total_length):
    rushlight.manual_seed(0)
    layer = kind(3, 4, 2, batch_first=True, bidirectional=True)

    def model(x, lengths):
        packed, state = layer(rnn.pack_padded_sequence(x, lengths, True, is_sorted))
        padded = rnn.pad_packed_sequence(packed, True, -1.0, x.shape[1] if total_length else None)
        return *padded, packed.data, packed.batch_sizes, state[0]

    def batch(steps, *lengths):
        return normal(len(lengths), steps, 3), rushlight.tensor(sorted(lengths, reverse=True) if is_sorted else lengths)

    run = onnx_function(model, batch(4, 2, 4), dynamic_shapes=({0: "batch", 1: "steps"}, {0: "batch"}))
    for inputs in (batch(4, 3, 1), batch(1, 1), batch(30, 7, 30, 7, 1, 12), batch(9, 2, 2, 5)):
        assert_arrays_close(run(*inputs), arrays_of(model(*inputs)))
    with pytest.raises(Exception, match="each length must be from 1"):
        run(*batch(4, 5, 2))


def test_an_error_names_the_op_that_was_called():
    with pytest.raises(UnsupportedError, match=r"^mvlgamma uses lgamma, which has no ONNX form"):
        rushlight.onnx.export(lambda x: rushlight.mvlgamma(x + 9, 2), normal(3))
    with pytest.raises(UnsupportedError, match=r"^stft uses rfft, which has no ONNX form: opset 13 has no DFT"):
        rushlight.onnx.export(lambda x: x.stft(4, return_complex=True), normal(16), opset_version=13)
