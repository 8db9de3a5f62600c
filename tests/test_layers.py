"""The upward dependencies that import-linter cannot see: by a string, through the top level, or by patching."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "rushlight"
# The `__module__` of functions and classes that ops make. Pickle looks there, and the library does not.
PICKLE_LABELS = {"rushlight.nn.functional", "rushlight.return_types"}


def read_heights():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"]
    layers = next(each["layers"] for each in contracts if each.get("containers") == ["rushlight"])
    heights = {name: height for height, layer in enumerate(reversed(layers)) for name in re.findall(r"\w+", layer)}
    return {path.stem: heights["compat"] for path in (PACKAGE / "compat").glob("[a-z]*")} | heights


HEIGHTS = read_heights()


def upward_dependencies(source, package):
    tree, height = ast.parse(source), HEIGHTS[package]
    for node in ast.walk(tree):
        text = node.value if isinstance(node, ast.Constant) else isinstance(node, ast.Attribute) and ast.unparse(node)
        named = isinstance(text, str) and text not in PICKLE_LABELS and re.fullmatch(r"rushlight\.(\w+)[\w.]*", text)
        if named and HEIGHTS.get(named[1], 0) > height:
            yield f"{node.lineno}: names {text}"
        is_dynamic = isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__"))
        if is_dynamic and height < HEIGHTS["nn"]:
            yield f"{node.lineno}: imports by a string"
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom) and not node.level]
    foreign = {
        alias.asname or alias.name
        for node in imports
        for alias in node.names
        if re.match(rf"rushlight\.(?!{package}\b)", f"{node.module}.{alias.name}")
    }
    for target in (target for node in tree.body if isinstance(node, ast.Assign) for target in node.targets):
        if isinstance(target, ast.Attribute) and ast.unparse(target.value) in foreign:
            yield f"{target.lineno}: patches {ast.unparse(target)}"


def test_no_layer_names_a_higher_one_or_patches_a_lower_one():
    found = [
        f"{path.relative_to(PACKAGE)}:{each}"
        for path in sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})
        for each in upward_dependencies(path.read_text("utf-8"), Path(path.relative_to(PACKAGE).parts[0]).stem)
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "source",
    [
        "sys.modules.get('rushlight.nn.modules')",
        "importlib.import_module(name)",
        "rushlight.cuda.is_available()",
        "from rushlight._core.op import Op\nOp.tape = tape",
    ],
)
def test_each_kind_is_found(source):
    assert list(upward_dependencies(source, "autograd"))
