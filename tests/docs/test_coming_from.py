import pkgutil
import re
from pathlib import Path

import pytest

from rushlight.graph import Graph, Session

PAGE = (Path(__file__).parents[2] / "docs" / "coming-from.md").read_text(encoding="utf-8")
# Some attributes exist only on instances.
INSTANCES = {"rushlight.graph.Graph": Graph, "rushlight.graph.Session": lambda: Session(Graph())}


@pytest.mark.parametrize("name", sorted(set(re.findall(r"`(rushlight\.[^`]*)`", PAGE))))
def test_a_name_resolves(name):
    owner, _, member = name.rpartition(".")
    assert hasattr(INSTANCES[owner]() if owner in INSTANCES else pkgutil.resolve_name(owner), member)


def test_each_row_has_a_name_or_a_reason():
    rows = [
        line.split("|")[1:-1] for line in PAGE.splitlines() if line.startswith("| ") and "| Rushlight |" not in line
    ]
    assert rows
    for member, names, notes in rows:
        assert all(name.startswith("`rushlight.") for name in names.strip().split(", ")) or (
            not names.strip() and notes.strip()
        ), member
