"""Running many cases of a fuzzer from the command line."""

import argparse
import collections
import contextlib
import faulthandler
import gc
import math
import sys
import time
import traceback
import warnings

from support import guard_pages


def parser_for(description, modes):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--mode", choices=modes, default="compiled")
    parser.add_argument("--guard-pages", action="store_true", help="crash on an access out of bounds")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no case after this long")
    return parser


def run_campaign(check, options):
    """`check(seed)` gives counts of what a case did. This prints their sums, and tells whether any case failed."""
    faulthandler.enable()
    warnings.simplefilter("error")
    gc.freeze()  # the many objects of the imports would slow each collection, and a trace may search the heap
    counts, failed = collections.Counter(cases=0), []
    started, deadline = time.process_time(), time.monotonic() + options.seconds
    with guard_pages.guard_pages() if options.guard_pages else contextlib.nullcontext():
        for seed in range(options.first, options.first + options.count):
            if time.monotonic() > deadline:
                break
            print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)  # which a crash leaves on the screen
            counts["cases"] += 1
            try:
                counts.update(check(seed))
            except Exception:
                failed.append(seed)
                print(f"seed {seed} failed\n{traceback.format_exc(limit=-3)}", flush=True)
    each = (time.process_time() - started) / max(counts["cases"], 1)
    print(", ".join(f"{count:,} {name}" for name, count in counts.items()))
    print(f"{1000 * each:.0f} ms of CPU a case; the seeds that failed: {failed or 'none'}")
    return bool(failed)
