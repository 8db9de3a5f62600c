"""Functions that libraries call, and that scripts seldom do."""

import importlib

import pytest
import torch

import rushlight


def module(torch, name):
    return importlib.import_module(f"{torch.__name__}.{name}")


def masked(torch, name, *args, **kwargs):
    x = torch.tensor([[1.0, 2, 4], [3, 5, 9], [1, float("nan"), 7]])
    mask = torch.tensor([[True, True, True], [False, False, False], [True, False, True]])
    return getattr(torch.masked, name)(x, *args, mask=mask, **kwargs).nan_to_num(-1).round(decimals=4).tolist()


def printed(torch):
    with torch._tensor_str.printoptions(precision=2, sci_mode=False):
        inside = repr(torch.tensor([1e-7, 1 / 3]).abs()[1:])
    return inside, repr(torch.tensor([1 / 3]))


def placements(torch):
    types = module(torch, "distributed.tensor")
    kinds = types.Shard(1), types.Shard(0), types.Replicate(), types.Partial()
    return [(each.is_shard(1), each.is_replicate(), each.is_partial("sum"), each == kinds[0]) for each in kinds]


def batched_index(torch):
    with module(torch, "_dynamo._trace_wrapped_higher_order_op").TransformGetItemToIndex():
        return torch.vmap(lambda at: torch.arange(6).view(2, 3)[1, at])(torch.tensor([2, 0])).tolist()


def grouped_by_dtype(torch):
    single, double = torch.ones(1), torch.zeros(2, dtype=torch.float64)
    lists = [[single, double, single], [None, double, single], []]
    groups = torch.optim.Optimizer._group_tensors_by_device_and_dtype(lists, with_indices=True)
    return sorted(map(str, groups.items()))


CALLS = {
    "accelerator": lambda torch: str(torch._C._get_accelerator()),
    "batched index": batched_index,
    "cast": lambda torch: str(torch.amp.autocast_mode._cast([torch.ones(1)], "cpu", torch.bfloat16)),
    "check": lambda torch: torch._check(False),
    "check holds": lambda torch: torch._check(True, lambda: 1 / 0),
    "check of a number": lambda torch: torch._check(1),
    "check of a tensor": lambda torch: torch._check_tensor_all_with(KeyError, torch.arange(2) > 0, lambda: "no"),
    "check of floats": lambda torch: torch._check_tensor_all(torch.ones(2)),
    "assert": lambda torch: torch._assert(False, "no"),
    "assert of a tensor": lambda torch: torch._assert_async(torch.tensor(0), "no"),
    "assert of a tensor holds": lambda torch: torch._assert_async(torch.tensor([True])),
    "debug mode": lambda torch: torch.get_deterministic_debug_mode(),
    "device module": lambda torch: (
        torch.get_device_module() is torch.cpu,
        torch.get_device_module("cuda:0") is torch.cuda,
    ),
    "device module of meta": lambda torch: torch.get_device_module("meta"),
    "device states": lambda torch: module(torch, "utils.checkpoint").get_device_states(torch.ones(1)),
    "extra state": lambda torch: torch.nn.Linear.get_extra_state is torch.nn.Module.get_extra_state,
    "grouped by dtype": grouped_by_dtype,
    "masked mean": lambda torch: masked(torch, "mean", 1, keepdim=True),
    "masked std": lambda torch: masked(torch, "std", 1),
    "masked sum": lambda torch: masked(torch, "sum"),
    "masked var": lambda torch: masked(torch, "var", (0, 1), unbiased=False),
    "placements": placements,
    "printoptions": printed,
    "softmax backward": lambda torch: torch._softmax_backward_data(
        torch.tensor([1.0, 3.0]), torch.tensor([0.25, 0.75]), 0, torch.float32
    ).tolist(),
    "sym_max": lambda torch: repr([torch.sym_max(3, 2.0), torch.sym_min(1, 2.0), torch.sym_max(1, 2)]),
    "typename": lambda torch: [torch.typename(each) for each in (torch.ones(1), 3, dict, importlib.reload)],
    "wrapper": lambda torch: module(torch, "utils._python_dispatch").is_traceable_wrapper_subclass(torch.ones(1)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_each_gives_or_raises_what_pytorch_does(call):
    try:
        expected = call(torch)
    except (AssertionError, KeyError, RuntimeError, TypeError) as error:
        with pytest.raises(type(error)):
            call(rushlight)
    else:
        assert call(rushlight) == expected
