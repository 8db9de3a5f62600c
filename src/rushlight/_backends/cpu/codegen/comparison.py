"""The routine behind `cpu.pointer_comparison`. It reads objects through Python's C API, and compares addresses."""

from __future__ import annotations

import ctypes

from rushlight._backends.cpu.codegen.builder import Function, Local, Module
from rushlight._backends.cpu.codegen.values import BOOL, I8, I32, I64, PTR, Value
from rushlight._backends.cpu.pointer_comparison import END, Accessor

# As in the macros Py_TYPE and PyDict_GET_SIZE: an object's header ends with its type, and a dict's size follows it.
_SIZE_OFFSET = object.__basicsize__
_TYPE_OFFSET = _SIZE_OFFSET - ctypes.sizeof(ctypes.c_void_p)
_ROWS_AHEAD = 12


def comparison_module() -> Module:
    """`first_difference(rows)` gives the address of the first row that differs, or else null."""
    module = Module()
    for access, define in _DEFINITIONS.items():
        function = module.function(access.name, BOOL, PTR, PTR, I64)
        define(function, *function.arguments)
        function.returns(function.constant(BOOL, 1))

    function = module.function("first_difference", PTR, PTR)
    position, ahead = (function.variable(function.arguments[0]) for _ in range(2))
    with function.loop(0, _ROWS_AHEAD):
        _prefetch_holder(ahead)
    with function.repeat() as leave_if:
        row = position.value
        leave_if(row.load(I64).eq(END))
        _prefetch_holder(ahead)
        holder, count, pairs = row.at(I64, 1).load(PTR), row.at(I64, 2).load(I64), row.at(I64, 3)
        for access in Accessor:
            with function.when(row.load(I64).eq(access)):
                differs = function.call(BOOL, access.name, holder, pairs, count).eq(0)
                with function.when(differs):
                    function.returns(row)
        position.value = pairs.at(I64, count * 2)
    function.returns(function.constant(PTR, 0))
    return module


def _prefetch_holder(cursor: Local) -> None:
    """And go to the next row. A large model's objects have left the cache by its next call."""
    row = cursor.value
    with row.function.when(row.load(I64).ne(END)):
        row.at(I64, 1).load(PTR).at(I8, _SIZE_OFFSET).prefetch()
        cursor.value = row.at(I64, row.at(I64, 2).load(I64) * 2 + 3)


def _dict(function: Function, holder: Value, pairs: Value, count: Value) -> None:
    _fail_if(function, holder.at(I8, _SIZE_OFFSET).load(I64).ne(count))
    position, key, value = (function.allocate(I64, 1) for _ in range(3))
    position.store(function.index(0))
    with function.loop(0, count) as index:
        function.call(I32, "PyDict_Next", holder, position, key, value)
        name, expected = _pair(pairs, index)
        _fail_if(function, key.load(PTR).ne(name) | (value.load(PTR).ne(expected) & expected.ne(0)))


def _sequence(function: Function, holder: Value, pairs: Value, count: Value) -> None:
    _fail_if(function, function.call(I64, "PyObject_Size", holder).ne(count))
    with function.when(count > 0):
        iterator = function.call(PTR, "PyObject_GetIter", holder)
        _fail_if(function, iterator.eq(0))
        with function.loop(0, count) as index:
            member, expected = _borrowed(function.call(PTR, "PyIter_Next", iterator)), _pair(pairs, index)[1]
            with function.when(member.eq(0) | (member.ne(expected) & expected.ne(0))):
                _borrowed(iterator)
                function.returns(function.constant(BOOL, 0))
        _borrowed(iterator)


def _items(function: Function, holder: Value, pairs: Value, count: Value) -> None:
    with function.loop(0, count) as index:
        name, expected = _pair(pairs, index)
        _fail_if(function, function.call(PTR, "PyDict_GetItem", holder, name).ne(expected))


def _attributes(function: Function, holder: Value, pairs: Value, count: Value) -> None:
    with function.loop(0, count) as index:
        name, expected = _pair(pairs, index)
        value = _borrowed(function.call(PTR, "PyObject_GenericGetAttr", holder, name))
        with function.when(value.eq(0)):
            function.call_void("PyErr_Clear")
        _fail_if(function, value.ne(expected))


def _instance(function: Function, holder: Value, pairs: Value, count: Value) -> None:
    _fail_if(function, holder.at(I8, _TYPE_OFFSET).load(PTR).ne(_pair(pairs, function.index(0))[1]))
    with function.when(count > 1):
        attributes = _borrowed(function.call(PTR, "PyObject_GenericGetDict", holder, function.constant(PTR, 0)))
        _fail_if(function, attributes.ne(_pair(pairs, function.index(1))[1]))


def _pair(pairs: Value, index: Value) -> tuple[Value, Value]:
    first = pairs.at(PTR, index * 2)
    return first.load(PTR), first.at(PTR, 1).load(PTR)


def _borrowed(reference: Value) -> Value:
    """Release a new reference, which may be null. Only its address is used afterwards."""
    reference.function.call_void("Py_DecRef", reference)
    return reference


def _fail_if(function: Function, condition: Value) -> None:
    with function.when(condition):
        function.returns(function.constant(BOOL, 0))


_DEFINITIONS = {
    Accessor.DICT: _dict,
    Accessor.SEQUENCE: _sequence,
    Accessor.ITEMS: _items,
    Accessor.ATTRIBUTES: _attributes,
    Accessor.INSTANCE: _instance,
}
