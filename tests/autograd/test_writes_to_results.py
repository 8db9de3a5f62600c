"""A result that PyTorch's backward pass does not need may be changed in place."""

import pytest
from support.comparison import assert_same, both

CALLS = {
    "max": lambda x: x.max(1).values,
    "min": lambda x: x.min(1, keepdim=True).values,
    "var": lambda x: x.var(1),
    "var of all": lambda x: x.var(),
    "mean": lambda x: x.mean(1),
    "sort": lambda x: x.sort(1).values,
    "topk": lambda x: x.topk(2).values,
    "kthvalue": lambda x: x.kthvalue(2).values,
    "median": lambda x: x.median(1).values,
    "mode": lambda x: x.mode(1).values,
    "cummax": lambda x: x.cummax(1).values,
    "cumsum": lambda x: x.cumsum(1),
}
LAYERS = {
    "max_pool1d": lambda F, x: F.max_pool1d(x, 2),
    "max_pool2d": lambda F, x: F.max_pool2d(x[None], 2),
    "max_pool2d with indices": lambda F, x: F.max_pool2d(x[None], 2, return_indices=True)[0],
    "adaptive_max_pool1d": lambda F, x: F.adaptive_max_pool1d(x, 1),
    "layer_norm": lambda F, x: F.layer_norm(x, [4]),
    "group_norm": lambda F, x: F.group_norm(x, 1),
    "batch_norm": lambda F, x: F.batch_norm(x, None, None, training=True),
    "instance_norm": lambda F, x: F.instance_norm(x[None]),
    "rms_norm": lambda F, x: F.rms_norm(x, [4]),
    "normalize": lambda F, x: F.normalize(x),
    "cross_entropy": lambda F, x: F.cross_entropy(x, x.argmin(1)),
}


@pytest.mark.parametrize("name", [*CALLS, *LAYERS])
def test_the_gradient_is_pytorchs(name):
    def program(torch):
        x = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
        result = CALLS[name](x) if name in CALLS else LAYERS[name](torch.nn.functional, x)
        result += 1
        result.sin().sum().backward()
        return x.grad

    assert_same(*both(program))
