import importlib.resources
import pickle
import sys

import pytest

from rushlight.library import SchemaError, load_schemas

SAMPLE = """\
# café
- func: neg(Tensor self) -> Tensor
  variants: function, method
  dispatch:
    CPU: neg

- func: gelu(Tensor self, *, str approximate='none') -> Tensor
  python_module: nn
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "native_functions.yaml"


def test_atens_file():
    schemas = load_schemas(importlib.resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml")
    by_name = {schema.name: schema for schema in schemas}
    assert len(by_name) == len(schemas) == 2584
    assert by_name["add.Tensor"].variants == ("function", "method")
    assert by_name["add_.Tensor"].variants == ("method",)
    assert (by_name["gelu"].variants, by_name["gelu"].python_module) == (("function",), "nn")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends(file, encoding, newline):
    file.write_text(SAMPLE, encoding, newline=newline)
    assert [(str(each), each.variants, each.python_module) for each in load_schemas(file)] == [
        ("neg(Tensor self) -> Tensor", ("function", "method"), None),
        ("gelu(Tensor self, *, str approximate='none') -> Tensor", ("function",), "nn"),
    ]


def test_a_bad_schema_names_its_file_line_entry_and_column(file):
    file.write_text(SAMPLE.replace("str approx", "text approx"), "utf-8")
    with pytest.raises(
        SchemaError, match=r"functions.yaml:7: entry 2: bad schema: unknown type 'text' at column 22"
    ) as e:
        load_schemas(file)
    assert str(pickle.loads(pickle.dumps(e.value))) == str(e.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a list of entries"),
        ("func: f() -> ()", "expected a list of entries"),
        ("- func: [", "is not valid YAML"),
        ("- func: f() -> ()\n- f() -> ()", ":2: entry 2 needs a 'func'"),
        ("- variants: method", "entry 1 needs a 'func'"),
        ("- func: f() -> ()\n  func: g() -> ()", "entry 1 has 'func' twice"),
        ("- func: f() -> ()\n- func: f(int n) -> ()", "entry 2 declares f again"),
        ("- func: f() -> ()\n  variants: methods", "'variants' must be function, method or both, got 'methods'"),
        ("- func: f() -> ()\n  python_module: 3", "'python_module' must be"),
    ],
)
def test_faults_name_the_file(file, text, message):
    file.write_text(text)
    with pytest.raises(ValueError, match=f"native_functions.yaml.*{message}"):
        load_schemas(file)


def test_without_pyyaml(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(ModuleNotFoundError, match=r"rushlight\[yaml\]"):
        load_schemas(file)


def doubling(first, form):
    return "\n".join([f"- &a0 {first}", *(f"- &a{n + 1} " + form % f"*a{n}, *a{n}" for n in range(60))])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (doubling("[x, x]", "[%s]"), ":3: nested aliases"),
        (doubling("{func: x}", "{<<: [%s]}"), ":3: nested aliases"),
        ("- &a [*a]", ":1: nested aliases"),
        (f"- &a [{'x, ' * 2000}]\n- [{'*a, ' * 2000}]", ":2: aliases may stand for"),
        ("- " * 100_000, "nested 100 deep"),
        ("- *nowhere", "not valid YAML"),
    ],
    ids=["lists", "merges", "cycle", "wide", "deep", "undefined"],
)
def test_a_small_file_cannot_stand_for_a_huge_one(tmp_path, text, cause):
    (tmp_path / "ops.yaml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        load_schemas(tmp_path / "ops.yaml")


def test_plain_aliases_and_merges_work(tmp_path):
    (tmp_path / "ops.yaml").write_text(
        "- &first {func: 'a(Tensor self) -> Tensor', variants: &both [function, method]}\n"
        "- {func: 'b(Tensor self) -> Tensor', variants: *both}\n"
        "- {<<: *first, func: 'c(Tensor self) -> Tensor'}\n"
    )
    assert [set(each.variants) for each in load_schemas(tmp_path / "ops.yaml")] == [{"function", "method"}] * 3
