"""Running a program once eagerly and once compiled, and comparing all that it yields."""

import warnings

import rushlight
from rushlight._core import pytree
from rushlight.errors import CompileWarning
from support.comparison import assert_same


def frozen(tree):
    return pytree.tree_map(lambda leaf: leaf.detach().clone() if isinstance(leaf, rushlight.Tensor) else leaf, tree)


def twins(program, warns=None):
    """`program` is a generator that takes the `compile` to use. Gives the stats of the first function it compiles."""
    compiled = []

    def compile(function, **options):
        compiled.append(rushlight.compile(function, **options))
        return compiled[-1]

    def run(compile):
        rushlight.manual_seed(0)
        return pytree.flatten([frozen(each) for each in program(compile)])

    expected, expected_spec = run(lambda function, **options: function)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CompileWarning)
        got, spec = run(compile)
    assert spec == expected_spec
    assert_same(got, expected)
    messages = [str(each.message) for each in caught]
    assert len(messages) == (warns is not None), messages
    assert warns is None or all(part in messages[0] for part in warns), messages
    return compiled[0].stats


def unseen(value):
    """A function that reads a variable where no guard can see it, and one that sets it. They pass for the engine's."""
    source = "lambda: n, lambda value: globals().update(n=value)"
    return eval(compile(source, "<rushlight test>", "eval"), {"n": value})


def outcome(function, *args):
    """The result, or the name of what was raised."""
    try:
        return function(*args)
    except Exception as error:
        return type(error).__name__
