"""Two ranks of one thread, with half the batch each, against one such rank with all of it, on the race's gpt.

    python benchmarks/distributed.py [--rounds 3] [--seconds 3]

From the one rank's time and the messages' sizes it also estimates, without measuring, how the job would scale to many
hosts that each keep the whole batch. The model is a ring all-reduce that does not overlap the computing.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time

import race
from harness import Table, parser_for

FIRST_STEPS, TIMED_TOGETHER = 8, 10
HOSTS = (2, 8, 64)
# Bytes a second in each direction, and seconds a message.
NETWORKS = {"10 Gbit/s, 50 us": (10e9 / 8, 50e-6), "100 Gbit/s, 2 us": (100e9 / 8, 2e-6)}


def train(seconds):
    """In each rank. Times are the slowest rank's."""
    import rushlight.compat

    rushlight.compat.install()
    import torch
    import torch.distributed as dist
    import workloads

    dist.init_process_group()
    model, loss, batch = workloads.build("gpt")
    batch = [each.chunk(dist.get_world_size())[dist.get_rank()] for each in batch]
    model.forward = loss
    replica = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)

    @torch.compile(fullgraph=True)
    def step(*batch):
        optimizer.zero_grad()
        value = replica(*batch)
        value.backward()
        optimizer.step()
        return value

    def median_ms(run, seconds):
        times = []
        while sum(times) < seconds:
            dist.barrier()
            started = time.perf_counter()
            for _ in range(TIMED_TOGETHER):
                run()
            taken = torch.tensor(time.perf_counter() - started, dtype=torch.float64)
            dist.all_reduce(taken, dist.ReduceOp.MAX)
            times.append(taken.item())
        return statistics.median(times) / TIMED_TOGETHER * 1e3

    losses = torch.stack([step(*batch).detach() for _ in range(FIRST_STEPS)])
    dist.all_reduce(losses, dist.ReduceOp.AVG)
    flat = torch.zeros(sum(parameter.numel() for parameter in model.parameters()))
    size = flat.numel() * flat.element_size()
    figures = {
        "losses": losses.tolist(),
        "step_ms": median_ms(lambda: step(*batch).item(), seconds),
        "reduce_ms": median_ms(lambda: dist.all_reduce(flat), seconds / 10),
        "bytes": size,
        "buckets": math.ceil(size / replica.bucket_bytes_cap),
    }
    if dist.get_rank() == 0:
        print(json.dumps(figures))


def launch(ranks, seconds):
    launcher = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
    command = [launcher, "-n", str(ranks), sys.executable, __file__, "--one", "--seconds", str(seconds)]
    done = subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{ranks} ranks failed:\n{done.stdout}{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def exchange_ms(hosts, size, buckets, bandwidth, latency):
    """For each bucket, the ranks compare their calls over a tree, and the ring then goes round twice."""
    messages = buckets * (math.ceil(math.log2(hosts)) + 2 * (hosts - 1))
    return (messages * latency + 2 * (hosts - 1) / hosts * size / bandwidth) * 1e3


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--one", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        train(arguments.seconds)
        return
    runs = [[launch(ranks, arguments.seconds) for ranks in (1, 2)] for _ in range(arguments.rounds)]
    if not all(race.agree(two["losses"], one["losses"]) for one, two in runs):
        sys.exit(f"WRONG: the losses differ: {[each['losses'] for run in runs for each in run]}")
    one, two = (min(same, key=lambda each: each["step_ms"]) for same in zip(*runs, strict=True))
    compute, local, size, buckets = one["step_ms"], two["reduce_ms"], two["bytes"], two["buckets"]
    print(f"ms a step: one rank {compute:.1f}, two ranks {two['step_ms']:.1f}, ratio {compute / two['step_ms']:.2f}")
    print(f"gradients: {size / 1e6:.2f} MB in {buckets} bucket(s); an all_reduce of that here takes {local:.2f} ms")
    print("\nESTIMATE of the samples a second, as a multiple of one host's:")
    table = Table("network", [(f"{hosts} hosts", ".1f") for hosts in HOSTS], label_width=18)
    for name, network in NETWORKS.items():
        steps = [compute + local + exchange_ms(hosts, size, buckets, *network) for hosts in HOSTS]
        table.row(name, *(hosts * compute / step for hosts, step in zip(HOSTS, steps, strict=True)))


if __name__ == "__main__":
    main()
