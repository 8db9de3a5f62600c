import pytest
from support.comparison import assert_same, both

from rushlight import nn


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("kind", ["Conv2d", "ConvTranspose2d", "Linear"])
def test_a_fused_layer_is_the_layer_and_its_norm(kind, bias):
    def run(t):
        if kind == "Linear":
            layer, norm, x = t.nn.Linear(2, 3, bias), t.nn.BatchNorm1d(3), t.randn(4, 2)
        else:
            layer, norm = getattr(t.nn, kind)(2, 3, 2, bias=bias), t.nn.BatchNorm2d(3, affine=bias)
            x = t.randn(4, 2, 3, 3)
        for parameter in norm.parameters():
            t.nn.init.normal_(parameter)
        norm(layer(x))
        fuse = t.nn.utils.fuse_linear_bn_eval if kind == "Linear" else t.nn.utils.fuse_conv_bn_eval
        fused = fuse(layer.eval(), norm.eval(), *[True] * (kind == "ConvTranspose2d"))
        t.testing.assert_close(fused(x), norm(layer(x)))
        return [fused.weight, fused.bias, t.tensor([each.requires_grad for each in fused.parameters()])]

    assert_same(*both(run))


def test_what_cannot_be_fused():
    with pytest.raises(AssertionError, match="evaluation mode"):
        nn.utils.fuse_linear_bn_eval(nn.Linear(2, 3), nn.BatchNorm1d(3).eval())
    with pytest.raises(AssertionError, match="no running statistics"):
        nn.utils.fuse_linear_bn_eval(nn.Linear(2, 3).eval(), nn.BatchNorm1d(3, track_running_stats=False).eval())
    with pytest.raises(RuntimeError, match="2 features cannot follow a layer with 3 outputs"):
        nn.utils.fuse_linear_bn_eval(nn.Linear(2, 3).eval(), nn.BatchNorm1d(2).eval())
