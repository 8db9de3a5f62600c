"""The graph: SSA values, nodes that apply ops to them, and passes over it."""
