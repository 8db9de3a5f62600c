import re
import shutil
import subprocess

from rushlight.graph import Graph


def looping():
    g = Graph("looping")
    x, scale = g.argument("x", [2], "float32"), g.variable("scale", 2.0)
    test, body = g.subgraph("small"), g.subgraph("grow")
    test.returns(test.argument("a", [2], "float32").sum() < 9)
    body.returns(body.argument("a", [2], "float32") * scale)
    g.gradients(g.while_loop(test, body, x), [x])
    return g, body


def test_a_graph_prints_as_text():
    g = Graph("main")
    x = g.argument("x", [2], "float32")
    g.compile(g.tanh(x) + x, evaluator="reference")
    assert str(g).splitlines() == [
        "# 'main' on cpu",
        "def main(x: float32[2]):",
        "    v0: float32[2] = tanh(x)",
        "    v1: float32[2] = add(v0, x)",
        "    return v1",
    ]


def test_subgraphs_print_within_their_callers_and_alone():
    g, body = looping()
    assert all(word in str(g) for word in ("scale: float32[]", "def small(", "def grow(", "while("))
    assert "def grow(a: float32[2], " in str(body) and str(body).count("mul(") == 1


def test_dot_declares_every_node_that_an_edge_joins():
    dot = looping()[0].to_dot()
    assert dot.startswith('digraph "looping" {') and dot.count("{") == dot.count("}") and 'label="grow"' in dot
    joined = {name for edge in re.findall(r"(\w+) -> (\w+)", dot) for name in edge}
    assert joined and joined <= set(re.findall(r"(?m)^\s*(\w+) \[label=", dot))


def test_names_stay_text():
    name = 'a"]; b -> c\n\\N <&amp;'
    g = Graph(name)
    g.assign(g.variable(name, 0), g.argument(name, [], "int64") + g.argument("v0", [], "int64"))
    assert str(g).count(repr(name)) == 5 and "'v0': int64[]" in str(g)
    assert r'label="a\"]; b -> c\\n\\N <&amp;amp;"' in g.to_dot()
    assert "b -> c" not in re.sub(r'"(\\.|[^"\\\n])*"', "", g.to_dot())


def test_a_notebook_gets_a_picture_only_where_graphviz_is(monkeypatch):
    g = looping()[0]
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert g._repr_svg_() is None

    def draw(command, input, **options):
        assert command == ["dot", "-Tsvg"] and input.decode() == g.to_dot()
        return subprocess.CompletedProcess(command, 0, b"<svg/>")

    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", draw)
    assert g._repr_svg_() == "<svg/>"
