"""Token-by-token generation with a context that grows, so that no graph recurs: deferred against eager mode.

python benchmarks/generation.py [--tokens 256] [--rounds 3]
"""

import argparse
import subprocess
import sys
import time


def generate(is_deferred, count):
    import rushlight.compat

    rushlight.compat.install()
    import torch
    from workloads import Block

    torch.manual_seed(0)
    embedding = torch.nn.Embedding(65, 128)
    model = torch.nn.Sequential(embedding, *[Block(128, 4) for _ in range(4)], torch.nn.Linear(128, 65))
    started = time.perf_counter()
    with torch.deferred(is_deferred), torch.no_grad():
        tokens = torch.zeros(1, 1, dtype=torch.long)
        for _ in range(count):
            tokens = torch.cat([tokens, torch.multinomial(model(tokens)[:, -1].softmax(-1), 1)], 1)
        checksum = tokens.sum().item()
    print(time.perf_counter() - started, checksum)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one:
        return generate(args.one == "deferred", args.tokens)
    seconds, checksums = {"eager": [], "deferred": []}, set()
    for mode in [*seconds] * args.rounds:
        output = subprocess.check_output([sys.executable, __file__, "--one", mode, "--tokens", str(args.tokens)])
        seconds[mode].append(float(output.split()[0]))
        checksums.add(output.split()[1])
    eager, deferred = map(min, seconds.values())
    print(f"eager {eager:.2f} s, deferred {deferred:.2f} s: {eager / deferred:.2f}x")
    return "the tokens differ" if len(checksums) > 1 else None


if __name__ == "__main__":
    sys.exit(main())
