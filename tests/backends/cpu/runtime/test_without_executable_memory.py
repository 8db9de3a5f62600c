"""Where the system forbids machine code, everything runs on the reference evaluator."""

import subprocess
import sys
import textwrap

import pytest

FORBID = """
import ctypes, sys, warnings
PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1  # what systemd's MemoryDenyWriteExecute sets, for this process alone
if sys.platform != "linux" or ctypes.CDLL(None).prctl(PR_SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0):
    sys.exit(77)
warnings.simplefilter("always")
import rushlight as torch
"""


def run_without_executable_memory(script):
    done = subprocess.run([sys.executable, "-c", FORBID + textwrap.dedent(script)], capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("needs Linux 6.3")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("reference evaluator") == 1


def test_training_gives_eager_results_compiled_and_deferred():
    run_without_executable_memory("""
        def train(wrap, steps):
            torch.manual_seed(0)
            model = torch.nn.Sequential(torch.nn.Embedding(9, 6), torch.nn.Dropout(), torch.nn.Linear(6, 3))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

            @wrap
            def step(x):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(x), x % 3).backward()
                optimizer.step()

            for _ in range(steps):
                step(torch.randint(9, (4,)))
                float(model[2].bias.detach()[0])
            return step, model[2].weight

        step, weight = train(torch.compile(fullgraph=True), 8)
        before = weight.clone()
        try:
            step(torch.tensor([1, 2, 3, 9]))
        except IndexError:
            torch.testing.assert_close(before, train(lambda step: step, 8)[1])
        else:
            raise AssertionError("an index out of range was accepted")
        assert weight.equal(before) and step.stats.native_calls >= 4 and step.stats.kernels == 0
        assert str(torch.explain(step))

        with torch.deferred() as stats:
            weight = train(lambda step: step, 250)[1]
        torch.testing.assert_close(weight, train(lambda step: step, 250)[1])
    """)


def test_large_eager_products_are_left_to_numpy():
    run_without_executable_memory("""
        for columns in (1, 200):
            assert (torch.ones(900, 900).t() @ torch.ones(900, columns)).eq(900).all()
    """)


def test_updates_read_the_old_values():
    run_without_executable_memory("""
        @torch.compile(fullgraph=True)
        def swap(x, y):
            old = x.clone()
            x.copy_(y), y.copy_(old)
            return old

        x, y = torch.zeros(3), torch.ones(3)
        assert [swap(x, y)[0].item() for _ in range(7)] == [0, 1, 0, 1, 0, 1, 0] and swap.stats.native_calls
    """)
