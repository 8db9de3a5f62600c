"""Measure examples/embedding_service in two environments: one with Rushlight's stand-in, one with PyTorch's CPU build.

    python -m venv light && light/bin/pip install . && light/bin/rushlight stand-in
    python -m venv heavy && heavy/bin/pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
    for each in light heavy; do $each/bin/pip install sentence-transformers==6.3.0; done
    python benchmarks/embedding_service.py light heavy

The two take turns, and each keeps its best. Start-up is the time from launch to the first reply, with the model already
on disk. Rushlight's compile cache is empty at each launch, as in a new container. It needs Linux or macOS.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

APP = Path(__file__).parents[1] / "examples" / "embedding_service" / "app.py"
WORDS = "the old fisherman from the next village repairs a wooden boat on the beach while the sun goes down".split()  # noqa: SIM905
QUERIES = [[" ".join(WORDS[: 3 + index * 7 % 16])] for index in range(200)]
BATCHES = [[query for [query] in QUERIES[start : start + 32]] for start in range(0, 160, 16)]
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def installed_megabytes(environment):
    """Of its packages, with the bytecode that pip writes, but without pip itself."""
    (packages,) = environment.glob("lib/python*/site-packages")
    files = (path for path in packages.rglob("*") if not path.is_relative_to(packages / "pip"))
    return sum(path.stat().st_size for path in files if path.is_file()) / 1e6


def embed(address, sentences):
    with OPENER.open(address, json.dumps(sentences).encode()) as reply:
        return json.load(reply)


def median_milliseconds(address, requests):
    times = []
    for sentences in requests:
        start = time.perf_counter()
        embed(address, sentences)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def serve(environment):
    """The figures of one launch, and some embeddings from its end."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as log:
        variables = os.environ | {"RUSHLIGHT_CACHE_DIR": cache, "HF_HUB_OFFLINE": "1"}
        start = time.perf_counter()
        command = [environment / "bin" / "python", APP, "0"]
        server = subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=log, text=True)
        try:
            address = server.stdout.readline().strip()
            embed(address, QUERIES[0])
            figures = {"start-up, s": time.perf_counter() - start}
            figures["one sentence, ms"] = median_milliseconds(address, QUERIES)
            figures["32 sentences, ms"] = median_milliseconds(address, BATCHES)
            embeddings = embed(address, BATCHES[0])
        except (OSError, ValueError):
            log.seek(0)
            sys.exit(f"the service failed in {environment}:\n{log.read()[-2000:]}")
        finally:
            server.terminate()
        usage = os.wait4(server.pid, 0)[2]
    figures["peak memory, MB"] = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return figures, [value for row in embeddings for value in row]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rushlight", type=Path, help="the environment with the stand-in")
    parser.add_argument("pytorch", type=Path, help="the environment with PyTorch")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    environments = [arguments.rushlight, arguments.pytorch]
    # This fetches the model, and reads both environments from disk once.
    for environment in environments:
        subprocess.run(
            [environment.absolute() / "bin" / "python", "-B", "-c", "import app"], cwd=APP.parent, check=True
        )

    rounds = [[serve(each) for each in environments] for _ in range(arguments.rounds)]
    rows = {"installed, MB": [installed_megabytes(each) for each in environments]}
    for name in rounds[0][0][0]:
        rows[name] = [min(figures[name] for figures, _ in launches) for launches in zip(*rounds, strict=True)]
    print(f"{'':20}{'Rushlight':>10}{'PyTorch':>10}{'ratio':>8}")
    for name, (ours, theirs) in rows.items():
        print(f"{name:20}{ours:10.1f}{theirs:10.1f}{ours / theirs:8.2f}")
    (_, ours), (_, theirs) = rounds[-1]
    difference = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
    print(f"the embeddings differ by at most {difference:.1e}")
    return int(not difference < 1e-4)


if __name__ == "__main__":
    sys.exit(main())
