"""Sparse tensors. Each op is dense ops on their parts, so it is differentiated, deferred and compiled as those are.

It is imported when the first sparse tensor is made.

rules           the table of rules, and the ops that only the tape sees
entries         reading a sparse tensor's indices and values, and making one from them
duplicates      finding the entries that are in one place
construction    the public constructors
conversions     between layouts, dtypes and devices
arithmetic      element-wise ops
shape           transposing, selecting and joining
reductions      sums and softmax
products        matrix products
"""

from rushlight._ops.sparse import arithmetic, construction, conversions, products, reductions, shape
