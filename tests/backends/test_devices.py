"""A device whose memory Rushlight cannot see, written with the public protocol alone."""

import copy
import gc
import io
import itertools
import math
import pickle

import numpy as np
import op_table
import pytest
from support.deferred import fresh_deferred

import rushlight
from rushlight import errors, evaluators, nn
from rushlight.graph import Graph

BLOCK = 1 << 32  # an address is the key of a block, and an offset in it


class Vault(evaluators.Evaluator):
    name = "vault"

    def __init__(self):
        self.blocks, self.keys, self.graphs, self.bytes_read = {}, itertools.count(1 << 30), [], 0

    @classmethod
    def supported_devices(cls):
        return ["vault:0"]

    def allocate(self, device, nbytes):
        self.blocks[key := next(self.keys)] = bytearray(b"\xff" * nbytes)
        return key * BLOCK

    def free(self, address):
        del self.blocks[address // BLOCK]

    def copy_to_device(self, address, array):
        self.at(address, array.size)[:] = array.tobytes()

    def copy_to_host(self, array, address):
        self.bytes_read += array.size
        array[:] = self.at(address, array.size)

    def compile(self, graph, updates):
        self.graphs.append(graph)
        return Program(self, graph, updates)

    def at(self, address, nbytes):
        key, offset = divmod(address, BLOCK)
        found = memoryview(self.blocks[key] if nbytes else bytearray())[offset : offset + nbytes]
        assert len(found) == nbytes, "out of bounds"
        return found


class Program(evaluators.Executable):
    def __init__(self, vault, graph, updates):
        super().__init__(graph, updates)
        self.vault, self.function = vault, evaluators.get("reference").compile(graph, {})

    def run(self, buffers):
        parameters = self.graph.parameters
        try:
            outputs = self.function(list(map(self.read, parameters, buffers)))
        except IndexError:
            return False
        for at, output in enumerate(outputs):
            self.vault.at(buffers[self.updates.get(at, len(parameters) + at)], output.nbytes)[:] = output.tobytes()
        return True

    def read(self, value, address):
        data = bytes(self.vault.at(address, math.prod(value.shape) * value.dtype.itemsize))
        return np.frombuffer(data, str(value.dtype).removeprefix("torch.")).reshape(value.shape)


@pytest.fixture
def vault():
    return evaluators.register(Vault())


def losses(device, wrap_step=lambda step: step, wrap_model=lambda model: model):
    rushlight.manual_seed(0)
    layers = nn.Embedding(9, 8), nn.Linear(8, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout(0.2), nn.Linear(8, 3)
    model = nn.Sequential(*layers).to(device)
    forward, optimizer = wrap_model(model), rushlight.optim.Adam(model.parameters(), lr=0.05)

    def step(ids, labels):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(forward(ids), labels.to(device))
        loss.backward()
        optimizer.step()
        return loss

    step, found = wrap_step(step), []
    for _ in range(10):
        ids = rushlight.randint(9, (16,))
        found.append(step(ids.to(device), ids % 3))
        optimizer.param_groups[0]["lr"] *= 0.9
    assert {each.device.type for each in (*found, *model.state_dict().values())} == {device}
    return [each.item() for each in found], step


def test_a_model_trains_eagerly(vault):
    expected = losses("cpu")[0]
    assert losses("vault")[0] == pytest.approx(expected, rel=1e-5)
    assert expected[-1] < 0.6 * expected[0]
    assert vault.bytes_read == 4 * len(expected)  # only the losses
    compiled = len(vault.graphs)
    losses("vault")
    assert len(vault.graphs) == compiled


def test_a_compiled_step_trains_as_one_graph(vault):
    found, step = losses("vault", wrap_step=lambda step: rushlight.compile(step, fullgraph=True))
    assert found == pytest.approx(losses("cpu")[0], rel=1e-5)
    assert step.stats.native_calls >= 6 and step.stats.compiles == 1
    assert max(len(graph.nodes) for graph in vault.graphs) > 100
    assert "does not run on the native evaluator" in str(rushlight.explain(step))


def test_a_compiled_model_trains(vault):
    found = losses("vault", wrap_model=lambda model: rushlight.compile(model, fullgraph=True))[0]
    assert found == pytest.approx(losses("cpu")[0], rel=1e-5)
    assert any(graph.name == "backward" for graph in vault.graphs)


def test_a_model_trains_in_deferred_mode(vault):
    with rushlight.deferred():
        found = losses("vault")[0]
    assert found == pytest.approx(losses("cpu")[0], rel=1e-5)


def test_memory_is_freed(vault):
    losses("vault", wrap_step=rushlight.compile)
    gc.collect()
    assert not vault.blocks


def test_a_compiled_function_is_guarded_by_device(vault):
    double = rushlight.compile(lambda x: x.mul_(2) + 1, fullgraph=True)
    for device in ["cpu"] * 4 + ["vault"] * 4 + ["cpu", "vault"]:
        x = rushlight.ones(3, device=device)
        result = double(x[1:])
        assert (result.device.type, result.tolist(), x.tolist()) == (device, [3, 3], [1, 2, 2])
    assert double.stats.compiles == 2


@pytest.mark.parametrize("row", [pytest.param(row, id=row.name) for row in op_table.rows()])
def test_every_op_gives_the_cpu_s_values(vault, row):
    def results(device):
        rushlight.manual_seed(0)
        tensors = [each.to(device) for each in row.tensors(rushlight, row.dtypes[0], transposed=True)]
        with rushlight.device(device):
            return row.call(rushlight, *tensors)

    rushlight.testing.assert_close(results("vault"), results("cpu"), check_device=False, equal_nan=True)


def test_views_share_the_memory(vault):
    x = rushlight.arange(6.0, device="vault")
    x[1:] = x[:-1]
    x.view(2, 3).t()[0].copy_(x[1::3])
    x.view(rushlight.int32)[1] = 0
    x[2:4] = rushlight.tensor([7, 8])
    assert repr(x.resize_(7)[:6]) == "tensor([0., 0., 7., 8., 3., 4.], device='vault:0')"


def test_tensors_are_copied_and_saved(vault):
    x, file = rushlight.arange(4.0, device="vault")[1:], io.BytesIO()
    rushlight.save([x, x.cpu()], file)
    loaded = [rushlight.load(io.BytesIO(file.getvalue()), each) for each in (None, "cpu", "vault")]
    copies = [copy.deepcopy(x), pickle.loads(pickle.dumps(x)), *itertools.chain(*loaded)]
    x.zero_()
    assert [each.tolist() for each in copies] == [[1, 2, 3]] * 8
    assert "".join(each.device.type[0] for each in copies) == "vvvcccvv"


def test_a_graph_runs_on_the_device(vault):
    g = Graph("main", device="vault")
    results, _ = g.compile(g.argument("x", [2], "float32") + 1)([1, 2])
    assert results[0].tolist() == [2, 3] and len(vault.graphs) == 1


def test_errors_name_their_causes(vault):
    x = rushlight.ones(3, device="vault")
    with pytest.raises(errors.DeviceError, match="same device, got vault:0 and cpu"):
        x + rushlight.ones(3)
    with pytest.raises(IndexError, match="5"):
        x[rushlight.tensor([5], device="vault")]
    with pytest.raises(TypeError, match=r"use cpu\(\) first"):
        x.numpy()
    vault.claims = lambda node: evaluators.op_name(node.op) != "sin"
    with pytest.raises(errors.DeviceError, match="no evaluator supports the op 'sin' on the device 'vault:0'"):
        x.sin()
    evaluators.unregister("vault")
    for use in (x.exp, lambda: rushlight.ones(1, device="vault")):
        with pytest.raises(errors.DeviceError, match="available"):
            use()


def test_the_cpu_s_memory_cannot_be_replaced():
    class Greedy(Vault):
        supported_devices = staticmethod(lambda: ["cpu"])

    with pytest.raises(ValueError, match="cannot be the CPU or meta"):
        evaluators.register(Greedy)


def stepped(name):
    def run(x):
        optimizer = getattr(rushlight.optim, name)([x], lr=0.1)
        for _ in range(2):
            x.grad = rushlight.ones_like(x)
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        return x

    return run


def scored(name, arguments):
    def run(x):
        made = getattr(rushlight.distributions, name)(*arguments(x[0]), validate_args=False)
        is_listed = made.has_enumerate_support and name != "Binomial"  # whose support depends on values
        return made.log_prob(made.enumerate_support() if is_listed else made.sample())

    return run


def packed(x):
    sequence = nn.utils.rnn.pack_padded_sequence(x[..., None], [3, 2, 1])
    return nn.utils.rnn.pad_packed_sequence(nn.LSTM(1, 2).to(x.device)(sequence)[0])[0]


LIBRARY = {
    "packed": packed,
    "orthogonal": lambda x: nn.utils.parametrizations.orthogonal(nn.Linear(3, 3).to(x.device))(x),
    "vmap": lambda x: rushlight.vmap(lambda row, at: row[at] + row.new_ones(3))(x, x.long()),
    "hessian": lambda x: rushlight.func.hessian(lambda x: x.sin().sum())(x),
    "scan": lambda x: rushlight.scan(lambda total, row: (total + row, total * row), x[0], x)[0],
    "conjugate": lambda x: rushlight.complex(x, x).conj().imag + 1,
    **{name: stepped(name) for name in ("SGD", "AdamW", "ASGD", "NAdam", "Rprop")},
    **{name: scored(name, lambda x: (x,)) for name in ("Bernoulli", "OneHotCategorical", "Dirichlet", "Poisson")},
    **{name: scored(name, lambda x: (x, 2.0)) for name in ("Normal", "Uniform", "StudentT", "LogisticNormal")},
    **{name: scored(name, lambda x: (3, x)) for name in ("Binomial", "Multinomial")},
    **{name: scored(name, lambda x: (x[0], x)) for name in ("RelaxedBernoulli", "RelaxedOneHotCategorical")},
    "MultivariateNormal": scored("MultivariateNormal", lambda x: (x, None, x.diag())),
    "LowRankMultivariateNormal": scored("LowRankMultivariateNormal", lambda x: (x, x[:, None], x)),
}


@pytest.mark.parametrize("device", ["meta", "vault"])
@pytest.mark.parametrize("name", LIBRARY)
def test_the_library_stays_on_its_operands_device(vault, name, device):
    def result(device):
        rushlight.manual_seed(0)
        return LIBRARY[name](rushlight.rand(3, 3).to(device).requires_grad_())

    found = result(device)
    assert found.device.type == device
    rushlight.testing.assert_close(found, result("cpu"), check_device=False)


@pytest.mark.parametrize("home", ["cpu", "vault:0"])
def test_a_backward_pass_that_recurs_in_deferred_mode_may_cross_devices(vault, home):
    with fresh_deferred():
        for size in (3, 3, 3, 4, 5, 4, 5, 6):
            weight = rushlight.ones(size, device=home, requires_grad=True)
            (weight.to("vault:0").neg().cpu() * 2).sum().backward()
            assert weight.grad.device == weight.device and weight.grad.tolist() == [-2] * size
