import importlib
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent

# Under --strict an ignore that hides nothing is an error, so each one asserts that its line is refused.
SCRIPT = """
from typing import assert_type

import rushlight as torch
import rushlight.cuda.amp
import rushlight.nn.functional as F
from rushlight import Tensor, nn
from rushlight.backends import cudnn


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(3, 2))

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x @ self.weight, approximate="tanh")


@torch.library.custom_op("mine::scale", mutates_args=())
def scale(x: Tensor, by: float) -> Tensor:
    return x * by


@torch.compile
def shift(x: Tensor, by: float) -> Tensor:
    return x + by


class Shifter:
    @torch.compile(fullgraph=True)
    def shift(self, x: Tensor, *, by: int = 1) -> tuple[Tensor, int]:
        return x + by, by


x = torch.zeros(4, 3, dtype=torch.float32, device="cpu", requires_grad=True)
model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
loss = F.cross_entropy(model(x), torch.randint(2, (4,)))
loss.backward()
optimizer.step()

assert_type(loss, Tensor)
assert_type(x.grad, Tensor | None)
assert_type(1 - x.view(-1, 2).view((3, 4)).T[0].float() ** 2, Tensor)
assert_type(torch.where(x > 0, x, 0.0).sum(dim=(0, 1), keepdim=True), Tensor)
assert_type(x.max(x), Tensor)
assert_type(x.max(1).indices, Tensor)
assert_type(x.chunk(2), tuple[Tensor, ...])
assert_type(torch.allclose(x, x), bool)
assert_type(torch.linalg.vector_norm(scale(x, 2)), Tensor)
assert_type(torch.long, torch.dtype)
assert_type(torch.cuda.is_available() or torch.backends.mps.is_available(), bool)
assert_type(torch.backends.cudnn.benchmark, bool)
assert_type(cudnn.deterministic or rushlight.cuda.is_available(), bool)
assert_type(x.shape[0], int)
assert_type(x.shape[1:], torch.Size)
assert_type(shift(x, by=2), Tensor)
assert_type(shift.stats.compiles, int)
assert_type(Shifter().shift(x, by=2), tuple[Tensor, int])
assert_type(torch.compile(model, dynamic=True), Net)
with torch.no_grad():
    assert_type(model.weight.mul_(0.5), nn.Parameter)

x.reshap(3)  # type: ignore[attr-defined]
torch.zeroes(3)  # type: ignore[attr-defined]
x.transpose(0)  # type: ignore[call-arg]
x.softmax("last")  # type: ignore[arg-type]
F.relu(x, slope=0.1)  # type: ignore[call-arg]
x + "1"  # type: ignore[operator]
x.is_leaf = False  # type: ignore[misc]
scale(x, "2")  # type: ignore[arg-type]
shift(x)  # type: ignore[call-arg]
Shifter().shift()  # type: ignore[call-arg]
torch.compile(shift, full_graph=True)  # type: ignore[call-overload]
"""


def run(*arguments, cwd):
    result = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_stubs_are_current():
    run("tools/generate_stubs.py", "--check", cwd=ROOT)


def test_a_users_script_type_checks_and_its_mistakes_do_not(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    run("-m", "mypy", "--strict", "script.py", cwd=tmp_path)


def test_a_type_checker_finds_every_exported_name(tmp_path):
    lines = []
    for name in ("nn", "nn.utils", "nn.modules.loss", "optim", "optim.lr_scheduler", "distributions", "utils.data"):
        exported = importlib.import_module(f"rushlight.{name}").__all__
        lines += [f"import rushlight.{name}", *(f"rushlight.{name}.{each}" for each in exported)]
    (tmp_path / "script.py").write_text("\n".join([*lines, "rushlight.nn.Tensor  # type: ignore[attr-defined]"]))
    run("-m", "mypy", "--strict", "script.py", cwd=tmp_path)


def test_the_correct_part_of_that_script_runs(tmp_path):
    run("-c", SCRIPT.partition("x.reshap")[0], cwd=tmp_path)
