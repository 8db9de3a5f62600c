"""The ops of `nn.functional`: activations, layers, attention and losses."""
