"""From ops on tensors to graphs."""
