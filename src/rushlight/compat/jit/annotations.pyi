# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from typing import _AnyMeta, _SpecialForm, _SpecialGenericAlias, _TupleType

__all__ = [
    "Any", "Dict", "List", "Optional", "Tuple", "Union",
]

Any: _AnyMeta
Dict: _SpecialGenericAlias
List: _SpecialGenericAlias
Optional: _SpecialForm
Tuple: _TupleType
Union: _SpecialForm
