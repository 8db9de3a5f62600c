"""Libraries read annotations at run time, such as those that a model inherits from `Module`."""

import importlib
import inspect
import pkgutil
import typing

import rushlight


def public_objects():
    names = (each.name for each in pkgutil.walk_packages(rushlight.__path__, "rushlight."))
    public = [name for name in names if "._" not in name and not name.startswith(("rushlight.compat", "rushlight.cli"))]
    for module in rushlight, *map(importlib.import_module, public):
        for name in module.__all__:
            found = getattr(module, name)
            if inspect.isfunction(found):
                yield found
            elif inspect.isclass(found):
                yield found
                members = (vars(base).items() for base in found.__mro__ if base.__module__.startswith("rushlight"))
                for key, member in (pair for items in members for pair in items):
                    member = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
                    is_generated = key == "__new__" and issubclass(found, tuple)  # by Python, without globals
                    if inspect.isfunction(member) and not is_generated and (key.endswith("__") or key[0] != "_"):
                        yield member


def test_those_of_every_public_function_class_and_method_resolve():
    faults = []
    for each in set(public_objects()):
        try:
            typing.get_type_hints(each)
        except (AttributeError, NameError, TypeError) as error:
            faults.append(f"{each.__module__}.{each.__qualname__}: {error}")
    assert not faults, "\n".join(sorted(faults))
