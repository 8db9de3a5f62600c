"""A step that writes some rows of a tensor leaves the others to whoever else writes to them."""

import ctypes

import pytest

import rushlight
from rushlight._backends.cpu.runtime import loader


def by_slices(table, row):
    table[1] += 1
    table[2:, 1] = 7


def by_index(table, row):
    table[row] = table[row] + 1
    row.copy_(row % 3 + 1)


def by_both(table, row):
    table.index_add_(0, row.repeat(2), rushlight.ones(2, 3))
    table.view(-1)[-1] = 5
    table[row, row - 1] = 9


def by_columns(table, row):
    table[:, row] = table[:, row] + rushlight.arange(4.0)[:, None]
    table.t()[2, 1:3] -= 1


@pytest.mark.parametrize("is_native", [True, False])
@pytest.mark.parametrize("write", [by_slices, by_index, by_both, by_columns])
def test_a_write_to_another_row_in_mid_step_survives(write, is_native, monkeypatch):
    monkeypatch.setattr(loader, "can_run_code", lambda: is_native)

    def run(wrap):
        table, row = rushlight.zeros(4, 3), rushlight.tensor([1])
        first = ctypes.c_float.from_address(table.data_ptr())

        @rushlight.library.custom_op("partial_writes::other_process", mutates_args=())
        def other_process(total: rushlight.Tensor) -> None:
            first.value += 1

        def step():
            write(table, row)
            other_process(table[1:].sum())

        step = wrap(step)
        for _ in range(8):
            step()
        return step, table.tolist()

    step, got = run(rushlight.compile(fullgraph=True))
    assert step.stats.native_calls > 3 and got == run(lambda step: step)[1] and got[0][0] == 8
