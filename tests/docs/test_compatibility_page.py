import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_page_is_up_to_date():
    """In a process of its own, since other tests add to both libraries' namespaces."""
    command = [sys.executable, ROOT / "tools" / "generate_compatibility.py", "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
