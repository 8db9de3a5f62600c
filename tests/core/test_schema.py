import importlib.resources
import math
import pickle
import random

import pytest
import yaml

from rushlight._core.schema import Schema, SchemaError


@pytest.fixture(scope="module")
def aten_schemas():
    path = importlib.resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [entry["func"] for entry in yaml.load(path.read_text(encoding="utf-8"), loader)]


def parse_argument(declaration):
    return Schema.parse(f"op({declaration}) -> ()").args[0]


def test_every_aten_schema_prints_back_unchanged(aten_schemas):
    assert len(aten_schemas) == 2584
    assert [str(Schema.parse(text)) for text in aten_schemas] == aten_schemas


def test_symbols_are_distinct_c_identifiers(aten_schemas):
    lookalikes = ["a.b", "a_b", "a__b", "a::b", "a_.b", "a._b", "a_1b", "a::b.c", "a::b_c", "a_b.c"]
    texts = aten_schemas + [f"{name}() -> ()" for name in lookalikes]
    symbols = {Schema.parse(text).symbol for text in texts}
    assert len(symbols) == len(texts)
    assert all(symbol.isascii() and symbol.isidentifier() for symbol in symbols)


def test_names_and_bindings():
    text = "mine::blend_.Tensor(Tensor(a!) self, Tensor other, *, Scalar weight=1) -> Tensor(a!)"
    schema = Schema.parse(text, variants=["function", "method"], python_module="nn")
    assert (schema.namespace, schema.name, schema.overload) == ("mine", "blend_.Tensor", "Tensor")
    assert schema.base_name == schema.python_name == "blend_"
    assert (schema.variants, schema.python_module) == (("function", "method"), "nn")
    assert [argument.positional for argument in schema.args] == [True, True, False]
    assert str(schema) == text

    plain = Schema.parse("blend() -> ()")
    assert (plain.namespace, plain.name, plain.overload, plain.variants) == (None, "blend", "", ("function",))


@pytest.mark.parametrize(
    ("text", "is_inplace", "out_size", "ret_size", "ret_array"),
    [
        ("op(Tensor self) -> Tensor", False, 0, 1, False),
        ("op_(Tensor(a!) self) -> Tensor(a!)", True, 0, 1, False),
        ("__iand__(Tensor(a!) self, Tensor other) -> Tensor(a!)", True, 0, 1, False),
        ("__invert__(Tensor self) -> Tensor", False, 0, 1, False),
        ("op.out(Tensor self, *, Tensor(a!) low, Tensor(b!) high) -> (Tensor(a!), Tensor(b!))", False, 2, 2, False),
        ("op(Tensor(a -> *) self) -> Tensor(a)[]", False, 0, 1, True),
        ("op(Tensor(a!) state) -> ()", False, 0, 0, False),
    ],
)
def test_forms(text, is_inplace, out_size, ret_size, ret_array):
    schema = Schema.parse(text)
    assert (schema.is_inplace, schema.is_out, schema.out_size) == (is_inplace, out_size > 0, out_size)
    assert (schema.ret_size, schema.ret_array) == (ret_size, ret_array)


def test_tensor_options_need_the_whole_group():
    group = "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None"
    assert Schema.parse(f"op(*, {group}) -> Tensor").tensor_options
    assert not Schema.parse("op(*, ScalarType? dtype=None) -> Tensor").tensor_options


@pytest.mark.parametrize(
    ("written", "base_type", "is_list", "size", "is_optional", "has_optional_items"),
    [
        ("Tensor", "Tensor", False, None, False, False),
        ("Tensor?", "Tensor", False, None, True, False),
        ("Tensor[]", "Tensor", True, None, False, False),
        ("Tensor?[]", "Tensor", True, None, False, True),
        ("int[2]", "int", True, 2, False, False),
        ("int[1]?", "int", True, 1, True, False),
    ],
)
def test_types(written, base_type, is_list, size, is_optional, has_optional_items):
    argument = parse_argument(f"{written} x")
    assert (argument.type, argument.base_type, argument.is_list, argument.size) == (written, base_type, is_list, size)
    assert (argument.is_optional, argument.has_optional_items) == (is_optional, has_optional_items)
    assert not argument.has_default


def test_aliases_and_returns():
    schema = Schema.parse("op(Tensor(a!)[] written, Tensor(b) viewed, Tensor read) -> (Tensor(b) view, int)")
    assert [(argument.type, argument.alias, argument.is_mutable) for argument in schema.args] == [
        ("Tensor[]", "a!", True),
        ("Tensor", "b", False),
        ("Tensor", None, False),
    ]
    returns = [(result.name, result.type, result.alias) for result in schema.returns]
    assert returns == [("view", "Tensor", "b"), (None, "int", None)]


@pytest.mark.parametrize(
    ("declaration", "value"),
    [
        ("int? x=None", None),
        ("bool x=True", True),
        ("int x=-100", -100),
        ("float x=1.0", 1.0),
        ("float x=1e-05", 1e-5),
        ("float x=-inf", -math.inf),
        ("float x=inf", math.inf),
        ("int[] x=[]", []),
        ("int[2] x=[-2, -1]", [-2, -1]),
        ("int x=Mean", "Mean"),
        ("str x='None'", "None"),
        ('str x=""', ""),
        (r'str x="a, (b) \"c\"\n"', 'a, (b) "c"\n'),
    ],
)
def test_defaults(declaration, value):
    argument = parse_argument(declaration)
    assert argument.has_default
    assert argument.default == value
    assert type(argument.default) is type(value)
    assert str(argument) == declaration


def test_schemas_are_immutable_values():
    text = "op(int[] dims=[0,1]) -> Tensor"
    schema = Schema.parse(text)
    schema.args[0].default.append(2)
    assert schema.args[0].default == [0, 1]
    assert len({schema, Schema.parse(text), pickle.loads(pickle.dumps(schema))}) == 1
    with pytest.raises(AttributeError):
        schema.overload = "other"


def test_spacing_is_free():
    schema = Schema.parse(" op( Tensor  x ,* ,\n int n = 1 )->( Tensor ) ")
    assert str(schema) == "op(Tensor x, *, int n=1) -> Tensor"


@pytest.mark.parametrize(
    ("before", "after", "problem"),
    [
        ("", "", "expected an operator name"),
        ("op.", "(Tensor x) -> Tensor", "expected an overload name"),
        ("op(", "Tensr x) -> Tensor", "unknown type 'Tensr'"),
        ("op(Tensor", ") -> Tensor", "expected an argument name"),
        ("op(Tensor x, ", "int x) -> Tensor", "duplicate argument name 'x'"),
        ("op(Tensor x, *, ", "int x) -> Tensor", "duplicate argument name 'x'"),
        ("op(Tensor x ", "int n) -> Tensor", "expected ',' or ')'"),
        ("op(Tensor x, ", ") -> Tensor", "expected a type"),
        ("op(Tensor x, *", ") -> Tensor", "a keyword argument"),
        ("op(*, int a, ", "*, int b) -> Tensor", "expected a type"),
        ("op(Tensor(", "!) x) -> Tensor", "expected an alias annotation"),
        ("op(int[", "n] x) -> Tensor", "expected ']'"),
        ("op(str x=", "'open) -> Tensor", "expected a default value"),
        ("op(Tensor x)", "", "expected '->'"),
        ("op(Tensor x) -> Tensor", ", Tensor", "expected the end"),
    ],
)
def test_errors_point_at_the_column(before, after, problem):
    with pytest.raises(SchemaError) as caught:
        Schema.parse(before + after)
    headline, text, caret = str(caught.value).split("\n")
    assert problem in headline
    assert (text, caret) == (f"  {before}{after}", f"  {' ' * len(before)}^")
    assert caught.value.column == len(before) + 1
    assert isinstance(caught.value, ValueError)


def mutate(text, generator):
    fragments = [*"()[],*?!=.-'\"\\ \n\0_a0e\u00e9\u0663", "", "", "->", "::", "Tensor", "9" * 5000]
    for _ in range(generator.randint(1, 3)):
        start = generator.randint(0, len(text))
        text = text[:start] + generator.choice(fragments) + text[start + generator.choice([0, 0, 1, 1, 5]) :]
    return text


def test_mutated_schemas_raise_only_schema_errors(aten_schemas):
    generator = random.Random(0)
    accepted = 0
    for _ in range(10_000):
        text = mutate(generator.choice(aten_schemas), generator)
        try:
            schema = Schema.parse(text)
        except SchemaError as error:
            assert 1 <= error.column <= len(text) + 1
            continue
        accepted += 1
        assert Schema.parse(str(schema)) == schema
        for argument in schema.args:
            assert isinstance(argument.default, int | float | str | list | None)
    assert 100 < accepted < 5000
