import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "libraries.md").read_text(encoding="utf-8")


def test_the_versions_are_those_that_ci_installs():
    pinned = set((ROOT / "tests" / "libraries" / "requirements.txt").read_text().splitlines())
    listed = {
        f"{name}=={version}" for name, version in re.findall(r"^\| ([\w-]+) \| (\d[\d.]*) \|", PAGE, re.MULTILINE)
    }
    assert listed and listed <= pinned


def test_the_dockerfile_is_that_of_the_example():
    assert (ROOT / "examples" / "embedding_service" / "Dockerfile").read_text() in PAGE
