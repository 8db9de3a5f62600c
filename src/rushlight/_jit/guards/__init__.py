"""Guards: the checks that Python's state is what a traced call found, so that replaying its graph is right.

Python code reaches state only through its arguments, its variables, attributes, items and code written in C. So:

- `watcher` finds the code that a call executes, and `bytecode` reads the names in it. `executed` sums them up.
- `walk` starts at the arguments and at those variables, and copies each object that it reaches into a `snapshot`.
- `c_code` lists the C functions and types that hide no state. Any other is an obstacle, and the call runs deferred.
- `check` compares the snapshot with the present before each replay.
"""
