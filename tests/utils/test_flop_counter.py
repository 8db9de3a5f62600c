import pytest
import torch
import torch.utils.flop_counter

import rushlight
from rushlight.utils.flop_counter import FlopCounterMode


def counted(torch, step):
    with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
        step()
    total = {"Global": counter.get_total_flops()}
    return total | {path: sum(counts.values()) for path, counts in counter.get_flop_counts().items()}


def network(torch):
    nn = torch.nn
    inner = nn.Sequential(nn.ConvTranspose2d(4, 6, 3, 2), nn.ReLU(), nn.Flatten())
    return nn.Sequential(nn.Conv2d(2, 4, 3), inner, nn.Linear(6 * 13 * 13, 5)), torch.ones(3, 2, 8, 8)


@pytest.mark.parametrize("way", ["eager", "deferred", "compiled", "meta"])
def test_each_module_has_pytorchs_count_for_both_passes(way):
    model, x = network(torch)
    expected = counted(torch, lambda: model(x).square().sum().backward())
    with rushlight.device("meta" if way == "meta" else "cpu"):
        model, x = network(rushlight)
    call = rushlight.compile(model) if way == "compiled" else model
    with rushlight.deferred(way == "deferred"):
        for _ in range(5):
            call(x).square().sum().backward()
        assert counted(rushlight, lambda: call(x).square().sum().backward()) == expected


STEPS = {
    "batched": lambda torch: torch.ones(2, 1, 3, 4) @ torch.ones(5, 4, 6),
    "einsum": lambda torch: torch.einsum("bij,bjk->bik", torch.ones(2, 3, 4), torch.ones(2, 4, 5)),
    "addmm": lambda torch: torch.addmm(torch.ones(5), torch.ones(3, 4), torch.ones(4, 5)),
    "grouped": lambda torch: torch.nn.Conv1d(4, 6, 3, groups=2)(torch.ones(2, 4, 9)),
    "volume": lambda torch: torch.nn.Conv3d(2, 3, 2)(torch.ones(1, 2, 4, 4, 4)),
    "gru": lambda torch: torch.nn.GRU(3, 4, 2)(torch.ones(5, 2, 3)),
    "vmap": lambda torch: torch.vmap(torch.mm)(torch.ones(2, 3, 4), torch.ones(2, 4, 5)),
    "nothing": lambda torch: torch.tensor([1.0, 2.0]).add_(1).exp().sum().item(),
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_ops_have_pytorchs_count(step):
    assert counted(rushlight, lambda: step(rushlight)) == counted(torch, lambda: step(torch))


def test_attention_and_loops_are_counted():
    x, weight = rushlight.ones(2, 5, 4), rushlight.ones(4, 4)
    attend = rushlight.nn.functional.scaled_dot_product_attention
    assert counted(rushlight, lambda: attend(x, x, x)) == {"Global": 2 * 2 * (2 * 5 * 5 * 4)}
    loop = lambda: rushlight.scan(lambda carry, row: (carry + row @ weight, row.sum()), x[0], x)  # noqa: E731
    assert counted(rushlight, loop) == {"Global": 2 * 2 * (5 * 4 * 4)}


def test_counting_changes_no_result():
    def train():
        rushlight.manual_seed(0)
        model = rushlight.nn.LSTM(3, 4)
        optimizer = rushlight.optim.Adam(model.parameters())
        for _ in range(2):
            model(rushlight.randn(5, 2, 3))[0].sum().backward()
            optimizer.step()
        return model.state_dict()

    with FlopCounterMode(display=False):
        found = train()
    rushlight.testing.assert_close(found, train())


def test_counters_nest_and_count_on_every_call_of_a_compiled_function():
    totals = []

    def step(x):
        with FlopCounterMode(display=False) as outer:
            y = x @ x
            with FlopCounterMode(display=False) as inner:
                y = y @ x
        totals.append((outer.get_total_flops(), inner.get_total_flops()))
        return y

    compiled = rushlight.compile(step)
    with pytest.warns(Warning, match="counts operations"):
        for _ in range(6):
            assert compiled(rushlight.ones(2, 2)).tolist() == [[4, 4], [4, 4]]
    assert totals == [(32, 16)] * 6


def test_the_table_stops_at_its_depth(capsys):
    model, x = network(rushlight)
    with FlopCounterMode():
        model(x)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Sequential.2", "30,420", "32.84%"] in rows
    assert not any(row[0] == "Sequential.1.0" for row in rows)


def test_an_error_leaves_no_hook_and_a_mapping_is_refused():
    model, x = network(rushlight)
    with pytest.raises(RuntimeError), FlopCounterMode(display=False) as counter:
        model(x[:, :1])
    model(x)
    assert counter.get_total_flops() == 0
    with pytest.raises(NotImplementedError, match="custom_mapping"):
        FlopCounterMode(custom_mapping={"mm": len})
