"""Time `import rushlight` beside `import torch`.

Each measurement is a fresh process. The two take turns and each keeps its best, so the ratio holds on a noisy machine.
"""

import argparse
import subprocess
import sys

LIBRARIES = ["rushlight", "torch"]


def seconds_to_import(library):
    program = f"import time; start = time.perf_counter(); import {library}; print(time.perf_counter() - start)"
    return float(subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = [{name: seconds_to_import(name) for name in LIBRARIES} for _ in range(parser.parse_args().rounds)]
    best = {name: min(times[name] for times in rounds) for name in LIBRARIES}
    for name, seconds in best.items():
        print(f"import {name:10}{seconds * 1e3:7.0f} ms")
    print(f"ratio {best['rushlight'] / best['torch']:.3f}")


if __name__ == "__main__":
    main()
