"""Follow one training step from Python to machine code, and print it at each stage.

docs/architecture.md explains the output. Stages 2 to 5 call the native evaluator's internals, which are no public API.
"""

import rushlight as torch
from rushlight import evaluators
from rushlight._backends.cpu.codegen.routines import emit_routines
from rushlight._backends.cpu.plan import after_passes
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.planner import plan_program
from rushlight._backends.loops.program import ARENA, SCRATCH
from rushlight._backends.loops.stages import Stage

AVX2 = Machine(vector_bytes=32, registers=16)

weight = torch.zeros(64, 32, requires_grad=True)


@torch.compile(fullgraph=True)
def step(x):
    (x @ weight).tanh().sum().backward()
    assert weight.grad is not None
    with torch.no_grad():
        weight.sub_(0.1 * weight.grad)
    weight.grad = None


@evaluators.register
class Showing(evaluators.Evaluator):
    """A back end that takes every graph, prints what becomes of it, and lets the native one compile it."""

    name = "showing"

    def compile(self, graph, updates):
        print(f"1. The traced graph\n{graph}\nupdates: {updates}")
        primitives = after_passes(graph)
        print(f"\n2. In primitives\n{primitives}")
        print("\n3. The loop IR")
        program = plan_program(primitives, updates, AVX2, threads=2, prepare=show_loops).program
        print("\n4. The loop program")
        show_program(program)
        (unit,) = emit_routines([program.tasks[-1].routine])
        print(f"\n5. LLVM IR for the last routine\n{unit.source}")
        return evaluators.get("native").compile(graph, updates)


def show_loops(items, machine):
    names: dict[object, str] = {}

    def name(buffer):
        return names.setdefault(buffer.root, f"b{len(names)}")

    def element(access):
        return f"{name(access.buffer)}[{access.strides[0]}i + j]"

    def spell(expr):
        if expr.args:
            return f"{expr.op.name}({', '.join(map(spell, expr.args))})"
        return element(expr.access) if expr.access else f"{expr.detail:.3g}"

    for item in items:
        if isinstance(item, Stage):
            (store,) = item.stores
            print(f"for i, j in {item.shape}: {element(store.access)} = {spell(store.value)}")
        else:
            product, operands = item.routine, ", ".join(map(name, item.reads))
            m, n, k = product.sizes[:3]
            print(f"{name(item.writes[0])} = {type(product.code).__name__}({operands}, {m=}, {n=}, {k=})")
    return items


def show_program(program):
    slots = {SCRATCH: "scratch", ARENA: "arena", ARENA + 1: "x", ARENA + 2: "weight"}
    for kernel in program.steps:
        print(f"kernel of {kernel.units} rows in {kernel.blocks} blocks:")
        for task in kernel.tasks:
            print(f"    {type(task.routine).__name__}({', '.join(slots[each.slot] for each in task.operands)})")


for _ in range(5):
    step(torch.randn(256, 64))
print(f"\n6. Of {step.stats.calls} calls, {step.stats.native_calls} were replayed")
