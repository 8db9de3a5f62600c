"""Random tensors, from PyTorch's stream.

sampling   rand, randn, randint, randperm, bernoulli, multinomial, and in-place samplers such as uniform_
rejection  poisson, binomial and gamma samples
streams    how a generator's words become numbers
"""

from rushlight._ops.random import rejection, sampling, streams
