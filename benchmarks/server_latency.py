"""Latency of a threaded server while new shapes arrive, under PyTorch and under `rushlight run`.

    python benchmarks/server_latency.py [--threads 4] [--rate 150] [--seconds 10] [--rounds 3] [--compile]

Threads answer requests from one small transformer. Requests come at random moments, whether or not earlier ones have
been answered, and latency counts from then. The longest length and the largest batch grow throughout, and nothing is
warmed up. Rushlight runs with an empty disk cache, and then again with what that run has stored.
"""

import json
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import Table, parser_for, run_apart

WORDS, WIDTH, LONGEST, LARGEST_BATCH = 5000, 128, 128, 4


def traffic(rate, seconds):
    """When each request comes, and its tokens."""
    draw, moment = random.Random(0), 0
    while (moment := moment + draw.expovariate(rate)) < seconds:
        length = draw.randint(4, 8 + int((LONGEST - 8) * moment / seconds))
        batch = draw.randint(1, 1 + int(LARGEST_BATCH * moment / seconds))
        yield moment, [draw.choices(range(WORDS), k=length) for _ in range(batch)]


def serve(arguments):
    import torch
    from torch import nn

    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True)
    body = nn.TransformerEncoder(layer, 3, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(WORDS, WIDTH), body, nn.Linear(WIDTH, 3)).eval()
    model = torch.compile(model) if arguments.compile else model

    def answer(due, tokens):
        with torch.inference_mode():
            score = model(torch.tensor(tokens)).mean(1).softmax(-1)[0, 0].item()
        return time.perf_counter() - due, score

    requests, jobs = list(traffic(arguments.rate, arguments.seconds)), []
    with ThreadPoolExecutor(arguments.threads) as pool:
        start = time.perf_counter()
        for moment, tokens in requests:
            time.sleep(max(start + moment - time.perf_counter(), 0))
            jobs.append(pool.submit(answer, start + moment, tokens))
    latencies, scores = zip(*(job.result() for job in jobs), strict=True)
    print(json.dumps([(np.percentile(latencies, [50, 90, 99, 100]) * 1e3).tolist(), scores]))


def measure():
    """Each contender's percentiles."""
    options = [each for each in sys.argv[1:] if each != "--compile"]
    theirs, expected = run_apart("server_latency.py", "--serve", *options)
    figures = {"PyTorch": theirs}
    with tempfile.TemporaryDirectory() as cache:
        for name in ("Rushlight, cold", "Rushlight, warm"):
            launcher = "-m", "rushlight", "run"
            figures[name], scores = run_apart("server_latency.py", "--serve", *sys.argv[1:], cache=cache, via=launcher)
            if not np.allclose(scores, expected, atol=1e-4):
                sys.exit(f"WRONG: an answer differs from PyTorch's by {np.abs(np.subtract(scores, expected)).max()}")
    return figures


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--rate", type=float, default=150, help="requests a second")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--rounds", type=int, default=1, help="each figure is the median over these")
    parser.add_argument("--compile", action="store_true", help="give Rushlight compile(model)")
    parser.add_argument("--serve", action="store_true", help="be one of the servers, and print its figures")
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments)
        return
    rounds = [measure() for _ in range(arguments.rounds)]
    table = Table("latency, ms", [(title, ".1f") for title in ("p50", "p90", "p99", "worst")], label_width=16)
    for name in rounds[0]:
        table.row(name, *np.median([each[name] for each in rounds], axis=0))


if __name__ == "__main__":
    main()
