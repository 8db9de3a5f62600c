"""The C header of an exported function. No text of the user's reaches it but checked identifiers."""

from __future__ import annotations

import ctypes
import ctypes.util
import functools
import re
import sys
from collections.abc import Mapping, Sequence

from rushlight._backends.cpu.object_file import Status, function_names
from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.errors import ValueRangeError
from rushlight._core.layout import Layout
from rushlight._core.sizes import Dim

# The keywords of C and C++, and what compilers and the standard headers define without giving it a symbol.
_RESERVED = re.compile(
    r"""alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|co_await|co_return|co_yield
    |compl|concept|const|const_cast|consteval|constexpr|constinit|continue|contract_assert|decltype|default|delete|do
    |double|dynamic_cast|else|enum|explicit|export|extern|false|float|for|friend|goto|if|inline|int|long|mutable
    |namespace|new|noexcept|not|not_eq|nullptr|operator|or|or_eq|private|protected|public|register|reinterpret_cast
    |requires|restrict|return|short|signed|sizeof|static|static_assert|static_cast|struct|switch|template|this
    |thread_local|throw|true|try|typedef|typeid|typename|typeof|typeof_unqual|union|unsigned|using|virtual|void
    |volatile|while|xor|xor_eq
    |alloca|assert|at_quick_exit|atexit|complex|errno|fpclassify|i386|imaginary|is(finite|greater|greaterequal|less
    |lessequal|lessgreater|normal|unordered)|jmp_buf|linux|main|math_errhandling|noreturn|offsetof|signbit|std|stderr
    |stdin|stdout|unix|unreachable|va_(arg|copy|end|list|start)|\w+_t""",
    re.VERBOSE,
)
_MACROS = re.compile(r"I|EOF|FILE|NULL|NAN|INFINITY|BUFSIZ|RUSHLIGHT_\w+|[A-Z\d_]+_(MAX|MIN|WIDTH|C)")

_MEANINGS = {
    Status.OK: "the outputs are written",
    Status.CHECK_FAILED: "an index is out of range, an integer divisor is zero, or another check failed",
    Status.OUT_OF_MEMORY: "the working memory could not be allocated",
    Status.BAD_SIZE: "a size is out of its range, or is one that the model does not take",
}


def check_function_name(name: str) -> None:
    """The function has the name exactly as given, since the user's C code must spell it."""
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or "__" in name:
        reason = "it must be an ASCII letter and then letters, digits and single underscores, with no extension"
    elif _RESERVED.fullmatch(name) or _MACROS.fullmatch(name):
        reason = "C or C++ reserves it"
    elif any(hasattr(library, name) for library in _c_libraries()):
        reason = "it would replace the C library's own"
    else:
        return
    raise ValueRangeError(f"{name!r} cannot be the name of a C function: {reason}")


@functools.cache
def _c_libraries() -> list[ctypes.CDLL]:
    names = ["ucrtbase"] if sys.platform == "win32" else [ctypes.util.find_library(each) for each in ("c", "m")]
    return [ctypes.CDLL(name) for name in names]


def parameter_names(wanted: Sequence[str]) -> list[str]:
    """Distinct identifiers near those wanted. They are in lower case, so that no macro has one's name."""
    names: list[str] = []
    for text in wanted:
        stem = "_".join(re.findall("[a-z0-9]+", text.lower())) or "tensor"
        stem = f"tensor_{stem}" if stem[0].isdigit() else f"{stem}_tensor" if _RESERVED.fullmatch(stem) else stem
        name, copies = stem, 1
        while name in names:
            copies += 1
            name = f"{stem}_{copies}"
        names.append(name)
    return names


def _c_type(dtype: DType) -> str:
    if dtype in dtypes.HALVES:
        return "uint16_t"
    return {"float32": "float", "float64": "double", "bool": "bool"}.get(dtype._name, f"{dtype._name}_t")


def _expression(size: int, names: Mapping[Dim, str]) -> str:
    """C's source for a size, in a macro whose parameters have these names."""
    if type(size) is not Dim:
        return str(size)

    def factor(number: int) -> str:
        operation, operands, *_ = size.scope.factors[number]
        if operation is None:
            return f"(int64_t)({names[size.scope.symbols[operands[0]]]})"
        return f"RUSHLIGHT_{_OPERATIONS[operation]}({', '.join(_expression(each, names) for each in operands)})"

    terms = [
        " * ".join([*map(factor, reversed(monomial)), *[str(coefficient)] * (coefficient != 1 or not monomial)])
        for monomial, coefficient in sorted(size.terms.items(), reverse=True)
    ]
    return f"({' + '.join(terms)})"


def _spelled(size: int, names: Mapping[Dim, str]) -> str:
    return size.spelled(names) if type(size) is Dim else str(size)


def _size_macro(macro: str, type: Layout, names: Mapping[Dim, str]) -> str:
    shape = ", ".join(_spelled(size, names) for size in type.shape)
    comment = f"{type.dtype._name}[{shape}]{', each as its bits' * (type.dtype in dtypes.HALVES)}"
    parameters = f"({', '.join(names.values())})" if names else ""
    return f"#define {macro}{parameters} {_expression(type.numel, names)} /* {comment} */"


def header(
    name: str,
    processor: str,
    inputs: Sequence[tuple[str, Layout]],
    outputs: Sequence[tuple[str, Layout]],
    sizes: Mapping[Dim, str],
    conditions: Sequence[int],
) -> str:
    """`sizes` has the name of each that is an argument. None of the `conditions` on them may be negative."""
    wanted, types = zip(*inputs, *outputs, strict=True)
    *identifiers, workspace, capacity = parameter_names([*wanted, *sizes.values(), "workspace", "workspace_size"])
    arrays, names = (
        list(zip(identifiers, types, strict=False)),
        dict(zip(sizes, identifiers[len(types) :], strict=True)),
    )
    size_parameters = [f"int64_t {each}" for each in names.values()]
    parameters = size_parameters + [
        f"{'const ' * (at < len(inputs))}{_c_type(type.dtype)} *{each}" for at, (each, type) in enumerate(arrays)
    ]
    prefix = name.upper()
    macros = "\n".join(_size_macro(f"{prefix}_{each.upper()}_SIZE", type, names) for each, type in arrays)
    statuses = [f"#define RUSHLIGHT_{status.name} {status.value} /* {text} */" for status, text in _MEANINGS.items()]
    ranges = [
        f"#define {prefix}_{each.upper()}_{end} {bound}"
        for symbol, each in names.items()
        for end, bound in (("MIN", symbol.lower), ("MAX", symbol.upper))
    ]
    ranges += [f"/* Also, {_spelled(each, names)} >= 0. */" for each in conditions]
    _, workspace_size, with_workspace = function_names(name, has_sizes=True)
    more_functions = _WORKSPACE_FUNCTIONS.format(
        workspace_size=f"{workspace_size}({', '.join(size_parameters)})",
        with_workspace=f"{with_workspace}({', '.join([*parameters, f'void *{workspace}', f'int64_t {capacity}'])})",
    )
    return _TEMPLATE.format(
        name=name,
        processor=processor,
        statuses="\n".join(statuses),
        ranges=_RANGES.format(ranges="\n".join(ranges)) if names else "",
        arithmetic=_ARITHMETIC if re.search(rf"RUSHLIGHT_({'|'.join(_OPERATIONS.values())})\(", macros) else "",
        sizes=macros,
        parameters=", ".join(parameters),
        more_functions=more_functions if names else "",
    )


_TEMPLATE = """\
/* Written by rushlight.export_native for {processor}. Link with {name}.o and -lm. */
#ifndef RUSHLIGHT_{name}_H
#define RUSHLIGHT_{name}_H

#include <stdbool.h>
#include <stdint.h>

/* What the function returns. */
{statuses}
{ranges}{arithmetic}
/* The elements of each array, which is row-major. */
{sizes}

#ifdef __cplusplus
extern "C" {{
#endif

/* No output may overlap another array. Any number of threads may call this at once. */
int {name}({parameters});
{more_functions}
#ifdef __cplusplus
}}
#endif

#endif
"""

_RANGES = """
/* The range of each size. */
{ranges}
"""

_OPERATIONS = {"//": "QUOTIENT", "%": "REMAINDER", "minimum": "LEAST", "maximum": "GREATEST"}
_ARITHMETIC = """
/* Arithmetic on sizes. A quotient rounds down. */
#define RUSHLIGHT_QUOTIENT(a, b) ((a) / (b) - ((a) % (b) < 0))
#define RUSHLIGHT_REMAINDER(a, b) (((a) % (b) + (b)) % (b))
#define RUSHLIGHT_LEAST(a, b) ((a) < (b) ? (a) : (b))
#define RUSHLIGHT_GREATEST(a, b) ((a) < (b) ? (b) : (a))
"""

_WORKSPACE_FUNCTIONS = """
/* The bytes of working memory that a call needs at these sizes, or -1 if it would refuse them. */
int64_t {workspace_size};

/* The same call in the caller's working memory, which needs no alignment and serves one call at a time. */
int {with_workspace};
"""
