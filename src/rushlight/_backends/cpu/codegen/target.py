"""The processor that code is generated for."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from rushlight._backends.compiling import compiling
from rushlight._backends.loops.machine import Machine


@dataclass(frozen=True)
class Target:
    """LLVM's name for a processor, and the vector shape that kernels use on it.

    Any shape is correct on any processor, since LLVM splits or widens vectors; the processor's own is the fast one.
    """

    triple: str
    cpu: str
    features: str
    machine: Machine

    def emit_object(self, source: str, optimize: bool = False) -> bytes:
        """Machine code for a module of LLVM IR."""
        with llvm.create_context() as context, self.parsed(source, optimize, context) as module:
            return bytes(self.target_machine().emit_object(module))

    @contextlib.contextmanager
    def parsed(self, source: str, optimize: bool, context: llvm.ContextRef) -> Iterator[llvm.ModuleRef]:
        """A module that is ready for code generation. The garbage collector might free it after its context, and crash.

        Most IR is already vectorised, unrolled and in SSA form, and the optimiser would only double its compile time.
        """
        with llvm.parse_assembly(source, context) as module:
            machine = self.target_machine()
            module.triple, module.data_layout = self.triple, str(machine.target_data)
            module.verify()
            if optimize:
                tuning = llvm.create_pipeline_tuning_options(speed_level=2)
                tuning.loop_vectorization = tuning.slp_vectorization = False
                with llvm.create_pass_builder(machine, tuning) as passes, passes.getModulePassManager() as manager:
                    manager.run(module, passes)
            yield module

    def target_machine(self) -> llvm.TargetMachine:
        _initialize_targets()
        return llvm.Target.from_triple(self.triple).create_target_machine(self.cpu, self.features, opt=2, jit=True)


@functools.cache
def _initialize_targets() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@functools.cache
@compiling()
def host() -> Target:
    """The processor that this process runs on."""
    triple = llvm.get_process_triple()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system; the processor's name then implies them
        features = llvm.FeatureMap()
    if features.get("avx512f"):
        machine = Machine(vector_bytes=64, registers=32, dots_bytes=features.get("avx512vnni", False))
    elif features.get("avx"):
        machine = Machine(vector_bytes=32, registers=16, dots_bytes=features.get("avxvnni", False))
    else:
        machine = Machine(vector_bytes=16, registers=16 if triple.startswith("x86") else 32)
    cpu = llvm.get_host_cpu_name()
    dots_bfloat16 = features.get("avx512bf16", False) and cpu.startswith("znver")  # Intel's are no faster than float32
    machine = replace(machine, converts_float16=features.get("f16c", False), dots_bfloat16=dots_bfloat16)
    return Target(triple, cpu, features.flatten(), machine)
