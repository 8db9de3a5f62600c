import pytest

einops = pytest.importorskip("einops")

import torch
from einops.layers.torch import EinMix, Rearrange, Reduce

CALLS = {
    "rearrange": lambda x: einops.rearrange(x, "b (h p) w -> b h (w p)", p=2),
    "repeat": lambda x: einops.repeat(x[0], "h w -> (2 w) h"),
    "reduce": lambda x: sum(einops.reduce(x, "b (h 2) w -> h b", op) for op in ("min", "max", "mean", "prod")),
    "einsum": lambda x: einops.einsum(x, x, "b i d, b j d -> i j"),
    "pack": lambda x: einops.unpack(*einops.pack([x, x[:, 0]], "b * w"), "b * w")[1],
}


@pytest.mark.parametrize("name", CALLS)
def test_a_function_and_its_gradient(name, mode, recorded):
    torch.manual_seed(0)
    x = torch.randn(2, 4, 2, requires_grad=True)
    result = CALLS[name](x)
    result.square().sum().backward()
    recorded([result, x.grad])


def test_layers_and_functions_compile_whole(mode, recorded):
    torch.manual_seed(0)
    mix = EinMix("b t c -> b t d", weight_shape="c d", bias_shape="d", c=4, d=3)
    model = torch.nn.Sequential(Rearrange("b c t -> b t c"), mix, Reduce("b t d -> b d", "max"))
    compiled = torch.compile(lambda x: einops.reduce(model(x), "b d -> d", "sum"), backend="eager", fullgraph=True)
    recorded([compiled(torch.randn(2, 4, 5)) for _ in range(6)])
