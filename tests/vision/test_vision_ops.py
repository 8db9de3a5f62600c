"""Suppression and RoIAlign are compared with ONNX Runtime's operators, and the rest with recordings of torchvision."""

import numpy as np
import onnx
import onnxruntime
import pytest
from support.vision_op_cases import OP_CASES, boxes, op_outcome
from support.vision_recordings import assert_recorded

import rushlight
from rushlight import vision
from rushlight.vision import ops


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize("name", OP_CASES)
def test_results_and_gradients_are_torchvisions(name, deferred):
    with rushlight.deferred(deferred):
        assert_recorded(op_outcome(name, vision, rushlight), f"ops-{name}")


def run_onnx(op, *inputs, **attributes):
    arrays = {f"input{position}": np.asarray(each) for position, each in enumerate(inputs)}
    constants = [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
    node = onnx.helper.make_node(op, list(arrays), ["result"], **attributes)
    graph = onnx.helper.make_graph([node], op, [], [onnx.ValueInfoProto(name="result")], constants)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 16)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})[0]


def onnx_nms(candidates, scores, threshold):
    kept = run_onnx("NonMaxSuppression", candidates[None], scores[None, None], [len(scores)], np.float32([threshold]))
    return kept[:, 2].tolist()


@pytest.mark.parametrize("threshold", [0, 0.2, 0.5, 1])
def test_suppression(threshold):
    candidates, scores, classes = boxes(rushlight, 200), rushlight.rand(200), rushlight.randint(3, (200,))
    assert ops.nms(candidates, scores, threshold).tolist() == onnx_nms(candidates, scores, threshold)
    members = [(classes == each).nonzero()[:, 0] for each in range(3)]
    kept = rushlight.cat([each[onnx_nms(candidates[each], scores[each], threshold)] for each in members]).tolist()
    assert ops.batched_nms(candidates, scores, classes, threshold).tolist() == sorted(kept, key=lambda i: -scores[i])


def test_suppression_of_ties_points_and_nothing():
    half, whole, point = [0.0, 0, 1, 2], [0.0, 0, 2, 2], [1.0, 1, 1, 1]
    candidates = rushlight.tensor([whole, whole, half, point, point], requires_grad=True)
    assert ops.nms(candidates, rushlight.ones(5), 0.5).tolist() == [0, 2, 3, 4]
    none = ops.nms(rushlight.zeros(0, 4), rushlight.zeros(0), 0.5)
    assert (none.shape, none.dtype) == ((0,), rushlight.int64)


@pytest.mark.filterwarnings("ignore:.*deferred")
def test_suppression_follows_the_values_in_a_compiled_function():
    def detect(candidates, scores):
        return candidates[ops.nms(candidates * 2, scores.sigmoid(), 0.1)] + 1

    compiled = rushlight.compile(detect)
    for seed in range(5):
        inputs = boxes(rushlight, 20, seed=seed), rushlight.randn(20)
        assert compiled(*inputs).equal(detect(*inputs))


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [0, 2])
def test_roi_align(samples, aligned):
    images, owners = rushlight.randn(2, 3, 12, 15), rushlight.tensor([0] * 4 + [1] * 5)
    regions = boxes(rushlight, 9) - 20  # some reach outside, and the first is smaller than a pixel
    regions[0] = rushlight.tensor([3, 4, 3.5, 4.4])
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.25, "sampling_ratio": samples}
    options["coordinate_transformation_mode"] = "half_pixel" if aligned else "output_half_pixel"
    expected = run_onnx("RoiAlign", images, regions, owners, **options)
    layer = ops.RoIAlign((2, 3), 0.25, samples, aligned)
    for given in (rushlight.cat([owners[:, None], regions], 1), regions.split([4, 5])):
        np.testing.assert_allclose(layer(images, given), expected, atol=1e-5)
    assert layer(images, rushlight.zeros(0, 5)).shape == (0, 3, 2, 3)
    small = images[:1, :1, :4, :4].double().requires_grad_()
    assert rushlight.autograd.gradcheck(lambda x: layer(x, [regions[:3].double()]), small)


def measures(first, second):
    pooled = ops.roi_align(first.view(1, 1, 6, 4), [second / 20], 2, sampling_ratio=2)
    loss = ops.complete_box_iou_loss(first, second, "mean")
    return ops.generalized_box_iou(first, second), loss, pooled, ops.masks_to_boxes(first.view(2, 3, 4) > 60)


def test_box_functions_compile_and_run_on_meta():
    compiled = rushlight.compile(measures, fullgraph=True)
    for seed in range(4):
        inputs = boxes(rushlight, 6, seed=seed), boxes(rushlight, 6, seed=9)
        rushlight.testing.assert_close(compiled(*inputs), measures(*inputs))
    shapes = [each.shape for each in measures(*(each.to("meta") for each in inputs))]
    assert shapes == [each.shape for each in measures(*inputs)]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda b: ops.nms(b, b[:2, 0], 0.5), RuntimeError, "a score and a group for each"),
        (lambda b: ops.nms(b.long(), b[:, 0], 0.5), RuntimeError, "boxes of floats"),
        (lambda b: ops.box_iou(b[:, :3], b), RuntimeError, r"shape \(..., 4\)"),
        (lambda b: ops.box_convert(b, "xyxy", "yxyx"), ValueError, "must be one of"),
        (lambda b: ops.box_convert(b, "xywhr", "cxcywhr"), NotImplementedError, "got 'xywhr'"),
        (lambda b: ops.distance_box_iou_loss(b, b, "max"), ValueError, "reduction must be"),
        (lambda b: ops.sigmoid_focal_loss(b, b, alpha=2), ValueError, "alpha must be"),
        (lambda b: ops.stochastic_depth(b, 0.5, "column"), ValueError, "mode must be"),
        (lambda b: ops.roi_align(b[None, None], b, 2), RuntimeError, r"boxes \(K, 5\)"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(boxes(rushlight, 3))
