"""Write docs/compatibility.md, from the installed PyTorch's names and tools/compatibility_differences.md.

Run it as `make compatibility`. With `--check` it writes nothing, and fails if the page is stale.
"""

from __future__ import annotations

import argparse
import importlib
import sys
import textwrap
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from rushlight._torch_names import look_up

TOOLS = Path(__file__).parent
PAGE = TOOLS.parent / "docs" / "compatibility.md"

# Fixed lists, since what `torch` has as attributes depends on what has been imported.
NAMESPACES = """
    torch torch.Tensor torch.nn torch.nn.Module torch.nn.functional torch.nn.init torch.nn.utils torch.nn.utils.rnn
    torch.optim torch.optim.lr_scheduler torch.autograd torch.autograd.functional torch.func torch.linalg torch.special
    torch.fft torch.distributions torch.utils.data torch.utils.checkpoint torch.testing torch.serialization
    torch.library torch.random torch.amp torch.accelerator torch.cuda torch.cpu torch.mps torch.xpu torch.compiler
    torch.jit torch.profiler torch.onnx
""".split()  # noqa: SIM905
OTHER_MODULES = """
    torch.ao torch.backends torch.distributed torch.export torch.futures torch.fx torch.hub torch.masked
    torch.multiprocessing torch.nested torch.nn.attention torch.nn.parallel torch.nn.utils.parametrize
    torch.nn.utils.prune torch.optim.swa_utils torch.overrides torch.package torch.quantization torch.quasirandom
    torch.signal torch.sparse torch.types torch.utils.benchmark torch.utils.cpp_extension torch.utils.dlpack
    torch.utils.tensorboard torch.version torchvision.datasets torchvision.io torchvision.models torchvision.ops
    torchvision.transforms torchvision.transforms.v2 torchvision.utils
""".split()  # noqa: SIM905

INTRODUCTION = """\
# Compatibility

<!-- Written by tools/generate_compatibility.py. Edit tools/compatibility_differences.md; run `make compatibility`. -->

How Rushlight differs from PyTorch {version}, and which of PyTorch's public names it has. `rushlight check train.py`
lists the names that one script would miss; see [running.md](running.md).
"""


def has(dotted: str) -> bool:
    try:
        look_up(dotted)
    except AttributeError:
        return False
    return True


def public_names(namespace: str) -> list[str]:
    """PyTorch's, without modules and without what it merely imports from elsewhere."""
    parent, _, last = namespace.rpartition(".")
    is_class = last[0].isupper()
    owner: Any = getattr(importlib.import_module(parent), last) if is_class else importlib.import_module(namespace)
    listed = getattr(owner, "__all__", ()) if namespace != "torch" else ()
    own = dir(owner) if is_class or not listed or namespace in ("torch.autograd", "torch.cuda") else ()
    names = {*listed, *(name for name in own if is_class or _is_pytorchs(getattr(owner, name)))}
    members = {name: getattr(owner, name, None) for name in names if not name.startswith("_")}
    return sorted((name for name, each in members.items() if not isinstance(each, ModuleType)), key=_alphabetical)


def _is_pytorchs(member: object) -> bool:
    return str(getattr(member, "__module__", None) or type(member).__module__).partition(".")[0] == "torch"


def _alphabetical(name: str) -> tuple[str, str]:
    return name.lower(), name


def listing(label: str, names: Iterable[str]) -> str:
    return textwrap.fill(f"**{label}:** {' '.join(f'`{name}`' for name in names) or 'none'}", 120)


def differences() -> str:
    """The headings that have any."""
    sections = ("\n" + (TOOLS / "compatibility_differences.md").read_text("utf-8")).split("\n### ")[1:]
    parts = (section.strip().partition("\n") for section in sections)
    return "\n\n".join(f"### {heading}\n\n{bullets.strip()}" for heading, _, bullets in parts if bullets)


def page() -> str:
    rows, details = ["| namespace | there | lacking |", "|---|--:|--:|"], []
    for namespace in NAMESPACES:
        names = public_names(namespace)
        there = [name for name in names if has(f"{namespace}.{name}")]
        lacking = [name for name in names if name not in there]
        rows.append(f"| [`{namespace}`](#{namespace.replace('.', '').lower()}) | {len(there)} | {len(lacking)} |")
        details += [
            f"### {namespace}",
            listing("Lacking", lacking),
            f"<details><summary>The {len(there)} that are there</summary>\n\n{listing('There', there)}\n\n</details>",
        ]
    parts = [
        INTRODUCTION.format(version=torch.__version__.partition("+")[0]).rstrip(),
        "## Known differences",
        differences(),
        "## Names",
        "\n".join(rows),
        *details,
        "### Other modules",
        listing("There, in whole or in part", filter(has, OTHER_MODULES)),
        listing("Lacking", (name for name in OTHER_MODULES if not has(name))),
    ]
    return "\n\n".join(parts) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the page is stale")
    check = parser.parse_args().check
    with warnings.catch_warnings(action="ignore"):  # looking at a deprecated name warns
        text = page()
    if not check:
        PAGE.write_text(text, "utf-8", newline="\n")
    elif not PAGE.exists() or PAGE.read_text("utf-8") != text:
        sys.exit("docs/compatibility.md is stale; run `make compatibility`")


if __name__ == "__main__":
    main()
