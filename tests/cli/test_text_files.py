"""Reading the demo's text, and printing it."""

import pytest

from rushlight.cli import main
from rushlight.cli._text import printable, read_text

TEXT = "Ünïcödé, 日本語 and 🕯\n\tin two lines\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), *[("\ufeff", name) for name in ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]]],
)
def test_encodings_and_line_ends_read_alike(tmp_path, mark, encoding, line_end):
    path = tmp_path / "text.txt"
    path.write_bytes((mark + TEXT.replace("\n", line_end)).encode(encoding))
    assert read_text(path, shortest=len(TEXT)) == TEXT


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_no_byte_order_mark(tmp_path, encoding):
    (tmp_path / "text.txt").write_text(TEXT, encoding)
    assert read_text(tmp_path / "text.txt", shortest=len(TEXT)) == TEXT


def complaint_about(path, capsys):
    assert main(["demo", str(path)]) == 1
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert not printed.out and repr(str(path)) in line
    return line


BAD_FILES = {
    "no bytes": (b"", "is empty"),
    "only a mark": (b"\xef\xbb\xbf", "is empty"),
    "only spaces": (b" \r\n" * 1000, "is empty"),
    "short": (b"x" * 649, "needs 650 characters, and it has 649"),
    "image": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "is binary"),
    "zeros": (bytes(1000), "is binary"),
    "Latin-1": ("café ".encode("latin-1") * 200, "another encoding"),
    "truncated UTF-16": (("text " * 200).encode("utf-16")[:-1], "another encoding"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_gets_one_line(tmp_path, capsys, kind):
    data, cause = BAD_FILES[kind]
    (tmp_path / "bad").write_bytes(data)
    assert cause in complaint_about(tmp_path / "bad", capsys)


@pytest.mark.parametrize("name", ["missing.txt", "two\nlines", "."])
def test_what_cannot_be_read_gets_one_line(tmp_path, capsys, name):
    assert "cannot read" in complaint_about(tmp_path / name, capsys)


def test_printing_drops_control_characters_and_what_the_terminal_lacks():
    assert printable("é日\x1b[2J\x9b\x07\r\t\n", "utf-8") == "é日?[2J???\t\n"
    assert printable("é日", "latin-1") == "é?"
