"""What `rushlight.profiler` records. It is part of the engine, so that no guard takes its state for the program's.

`timeline` keeps the spans, `probes` puts it around the engine's methods for a while, and `memory` follows arrays.
"""
