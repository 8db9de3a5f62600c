import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_architecture_page_shows_what_the_walkthrough_prints():
    ran = subprocess.run([sys.executable, ROOT / "examples/walkthrough.py"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    shown = re.findall(r"^```output\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert len(shown) == 5 and [block for block in shown if block not in ran.stdout] == []
