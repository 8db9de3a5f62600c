"""What runs graphs: the evaluator protocol, the placement of nodes, and the built-in evaluators."""
