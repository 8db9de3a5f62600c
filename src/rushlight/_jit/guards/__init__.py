"""Guards: the checks that Python's state is what a traced call found, so that replaying its graph is right.

Python code reaches state only through its arguments, its variables, attributes, items and code written in C. So:

- `watcher` finds the code that a call executes, and `bytecode` reads the names in it. `executed` sums them up, and
  `origins` tells the user's code from Rushlight's and Python's.
- `objects` has the guard for each kind of object: modules and their hooks, tensors, functions, classes, containers.
  It starts at the arguments, at those variables and at the `unreached_functions`, and fills a `snapshot`.
- `c_allowlist` has the C functions and types that hide no state. A call that reaches any other runs deferred.
- `param_groups` finds the optimizers' settings that need no guard, since a replay reads them afresh.
- `check` compares the snapshot with the present before each replay.
"""
