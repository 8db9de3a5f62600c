"""Making tensors, and handing their values to other code."""
