"""Ops that combine or order the elements along dimensions.

reductions   sum, mean, prod, any, all, logsumexp
extrema      max, min, amax, argmax
variance     var, std, cov, corrcoef
norms        norm, vector_norm, renorm
cumulative   cumsum, cumprod, cummax, logcumsumexp
sorting      sort, topk, searchsorted, bucketize, isin
quantiles    median, quantile, kthvalue, mode
counting     unique, bincount, histograms
segments     segment_reduce
differences  diff, gradient, trapezoid
"""

from rushlight._ops.reduce import (
    counting,
    cumulative,
    differences,
    extrema,
    norms,
    quantiles,
    reductions,
    segments,
    sorting,
    variance,
)
