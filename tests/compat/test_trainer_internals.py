"""The private names through which training libraries wrap modules and loaders."""

import collections
import importlib

import pytest
import torch

import rushlight


def parsed(torch):
    calls = [(), ("cpu",), (torch.half,), (torch.half, True), (float,), (torch.ones(1),), ("cuda:1", torch.half, True)]
    found = [torch._C._nn._parse_to(*args) for args in calls]
    found += [torch._C._nn._parse_to(device="meta", dtype=torch.double, memory_format=torch.channels_last)]
    return [[str(part).split(".")[-1] for part in each] for each in found]


def walked(torch):
    trees, pair = torch.utils._pytree, collections.namedtuple("Pair", "a b")
    found = []
    for tree in (
        [1, 2],
        (1,),
        {"a": 1},
        pair(1, 2),
        collections.deque([3]),
        collections.OrderedDict(b=2),
        "leaf",
        None,
    ):
        kind = trees._get_node_type(tree)
        if kind in trees.SUPPORTED_NODES:
            children, context = trees.SUPPORTED_NODES[kind].flatten_fn(tree)
            assert trees.SUPPORTED_NODES[kind].unflatten_fn(children, context) == tree
            found.append(list(children))
        found.append(kind)
    return found


def wrapped_passes(torch):
    class Doubling:
        def __init__(self, inner):
            self.inner, self._reset = inner, inner._reset

        def __next__(self):
            return 2 * next(self.inner)

    class Loader(torch.utils.data.DataLoader):
        def _get_iterator(self):
            return Doubling(super()._get_iterator())

    loader = Loader(range(4), 2, num_workers=1, persistent_workers=True)
    found = [[batch.tolist() for batch in loader] for _ in range(2)]
    inner, module = loader._iterator.inner, torch.utils.data.dataloader
    inner._shutdown_workers()
    return (
        found,
        isinstance(inner, module._MultiProcessingDataLoaderIter),
        isinstance(inner, module._BaseDataLoaderIter),
    )


def distributed_names(torch):
    timeout = importlib.import_module(f"{torch.__name__}.distributed.constants").default_pg_timeout
    ops = torch.distributed.ReduceOp
    return timeout, isinstance(ops.SUM, ops.RedOpType), torch.distributed.is_torchelastic_launched()


@pytest.mark.parametrize("case", [parsed, walked, wrapped_passes, distributed_names])
def test_it_is_as_in_pytorch(case):
    assert case(rushlight) == case(torch)


def test_a_module_cannot_be_asked_to_copy():
    with pytest.raises(RuntimeError, match="copy"):
        rushlight._C._nn._parse_to("cpu", copy=True)


def test_a_compiled_module_is_known_by_its_class_and_compiles_other_methods():
    layer = rushlight.nn.Linear(2, 2)
    compiled = rushlight.compile(layer)
    assert isinstance(compiled, rushlight._dynamo.OptimizedModule)
    assert not isinstance(layer, rushlight._dynamo.OptimizedModule)
    layer.forward = compiled.dynamo_ctx(layer.forward)
    x = rushlight.ones(2)
    with rushlight.no_grad():
        for _ in range(6):
            rushlight.testing.assert_close(layer(x), layer.weight @ x + layer.bias)
    assert layer.forward.stats.native_calls


@pytest.mark.filterwarnings("ignore:`torch.jit.script:DeprecationWarning")
def test_a_scripted_module_keeps_its_mode_and_shares_its_parameters():
    def program(torch):
        model = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Dropout())
        scripted = torch.jit.script(model.eval())
        model.train()
        for each in model.parameters():
            each.data.fill_(1)
        return scripted(torch.ones(2)).tolist(), scripted.training, model[1].training, list(scripted.state_dict())

    assert program(rushlight) == program(torch)
