"""Microseconds for inference on a batch of one, against ONNX Runtime on the same model exported from PyTorch.

    python benchmarks/inference.py [--workloads mlp,cnn] [--rounds 3] [--threads 1]

Each engine has a process of its own, and is given its own kind of array. A ratio above one means Rushlight is faster.
"""

import argparse
import json
import statistics
import tempfile
import timeit
from pathlib import Path

import numpy as np
from harness import Table, parser_for, run_apart

CALLS = 3000


def model_and_input(workload):
    import workloads

    model, _, batch = workloads.build(workload)
    return model.eval(), batch[0][:1].clone()


def export(workload, folder, threads):
    import torch

    model, x = model_and_input(workload)
    torch.onnx.export(model, (x,), folder / "model.onnx", input_names=["x"])
    np.save(folder / "x.npy", x.numpy())
    return model(x).tolist()


def time_onnx_runtime(workload, folder, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    inputs = {"x": np.load(folder / "x.npy")}
    return timed(lambda: session.run(None, inputs)[0])


def time_rushlight(workload, folder, threads):
    import rushlight.compat

    rushlight.compat.install()
    rushlight.set_num_threads(threads)
    model, x = model_and_input(workload)
    compiled = rushlight.compile(model, fullgraph=True)
    with rushlight.no_grad():
        return timed(lambda: compiled(x))


def timed(run):
    return {"us": statistics.median(timeit.repeat(run, number=1, repeat=CALLS)) * 1e6, "output": run().tolist()}


JOBS = {job.__name__: job for job in (export, time_rushlight, time_onnx_runtime)}


def compare(workload, rounds, threads):
    with tempfile.TemporaryDirectory() as folder:

        def run(job):
            return run_apart("inference.py", "--one", job.__name__, workload, folder, "--threads", threads)

        expected = run(export)
        results = [(run(time_rushlight), run(time_onnx_runtime)) for _ in range(rounds)]
    for pair in results:
        for each in pair:
            np.testing.assert_allclose(each["output"], expected, atol=1e-4)
    return [min(each["us"] for each in engine) for engine in zip(*results, strict=True)]


def main():
    parser = parser_for(__doc__, ["mlp", "cnn"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        job, workload, folder = arguments.one
        print(json.dumps(JOBS[job](workload, Path(folder), *arguments.threads)))
        return
    table = Table("workload", [("threads", "d"), ("Rushlight", ".1f"), ("ONNX Runtime", ".1f"), ("ratio", ".2f")])
    for workload in arguments.workloads:
        for threads in arguments.threads:
            ours, theirs = compare(workload, arguments.rounds, threads)
            table.row(workload, threads, ours, theirs, theirs / ours)


if __name__ == "__main__":
    main()
