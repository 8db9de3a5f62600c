"""Every operator beside PyTorch's, in eager mode: forward and backward, on small and large inputs, with peak memory.

    python benchmarks/operators.py [--[no-]common] [--only 'sort|topk'] [--threads 1] [--size large] [--worst 40]

The ops that models commonly use run on the shapes in common_operators.py, and are starred. The rest are those of
conformance.py. Each runs on its fullest sample, and on that sample repeated to about 260,000 elements where its
arguments allow. Speeds are multiples of PyTorch's.

These are the figures of a loop that has run for a while: code that eager mode would compile after some calls is
compiled at the first, which is not timed. A peak leaves out the arena that all compiled code shares and keeps.
"""

import argparse
import contextlib
import functools
import inspect
import itertools
import math
import resource
import warnings

import common_operators
import numpy as np
import torch
from side_by_side import LIBRARIES, compare, parser_with_options, report, use_threads

from rushlight._backends.cpu.eager import policy

LARGE = 1 << 18
MOST_BYTES = 6 << 30  # so that an op that wants more raises, and is listed
BUDGETS = {"small": 0.002, "large": 0.008}  # seconds for each library, and three times that for a common op


def leaves(value):
    if isinstance(value, dict):
        return leaves(list(value.values()))
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, (list, tuple)) else [value]


def backward_pass(library, call):
    """A function that takes the gradients of one result again and again, or None if there are none."""
    outputs, inputs = (
        [each for each in leaves(values) if getattr(each, "requires_grad", False)]
        for values in (call(), (call.args, call.keywords))
    )
    if not outputs or not inputs:
        return None
    grads = [library.ones_like(each) for each in outputs]
    return functools.partial(library.autograd.grad, outputs, inputs, grads, retain_graph=True, allow_unused=True)


def measure(name, size, common, bind):
    """`bind` takes a library and whether gradients are wanted, and gives a `functools.partial`."""
    budget = BUDGETS[size] * (3 if common else 1)
    with torch.no_grad(), LIBRARIES[0].no_grad():
        yield compare(name, size, "forward", common, [bind(library, False) for library in LIBRARIES], budget)
    passes = [backward_pass(library, bind(library, True)) for library in LIBRARIES]
    if all(passes):
        yield compare(name, size, "backward", common, passes, budget)


def bind_common(case, size, library, grad):
    names = inspect.signature(case).parameters
    return functools.partial(case, *(common_operators.operand(library, name, size, grad) for name in names))


def map_tensors(function, value):
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map_tensors(function, item) for item in value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value


def elements(value):
    return max((each.numel() for each in leaves(value) if isinstance(each, torch.Tensor)), default=0)


def bind_sample(name, arguments, library, grad):
    import conformance

    arguments = arguments if grad else map_tensors(torch.Tensor.detach, arguments)
    args, kwargs = conformance.convert(arguments, library, "C", 1)
    return functools.partial(conformance.find(library, name, args[0]), *args, **kwargs)


def run_in_pytorch(name, arguments):
    """The size of the result, or None if PyTorch refuses."""
    with contextlib.suppress(Exception):
        return elements(bind_sample(name, arguments, torch, False)())


def fullest_samples(op):
    """Arguments of the first dtype that the op takes, from the sample with the most elements down."""
    dtype = next(
        (each for each in (torch.float32, torch.int64, torch.bool) if each in op.supported_dtypes("cpu")), None
    )
    if dtype is None:
        return []
    torch.manual_seed(0)
    grad = dtype.is_floating_point and op.supports_autograd
    samples = itertools.islice(op.sample_inputs("cpu", dtype, requires_grad=grad), 40)
    every = [((each.input, *each.args), each.kwargs) for each in samples]
    every.sort(key=lambda arguments: (-elements(arguments[0][0]), len(leaves(arguments))))
    return list(itertools.islice((each for each in every if run_in_pytorch(op.name, each) is not None), 4))


def repeated(tensor, counts):
    """Floats are shrunk a little at random, so that they do not tie and stay in the op's domain."""
    array = np.tile(tensor.detach().numpy(), counts)
    if array.dtype.kind == "f":
        array *= np.random.default_rng(0).uniform(0.999, 1, array.shape)
    return torch.from_numpy(np.asarray(array)).requires_grad_(tensor.requires_grad)


def growths(name, first):
    """Ways to repeat the tensors of a sample `times` over: along every axis, or along the batch of some."""

    def every_axis(times, tensor):
        count = math.ceil(times ** (1 / sum(size > 1 for size in first.shape)))
        return repeated(tensor, [count if size > 1 else 1 for size in tensor.shape])

    def batch(is_batched, times, tensor):
        return repeated(tensor, [times] + [1] * (tensor.ndim - 1)) if tensor.ndim and is_batched(tensor) else tensor

    batches = [
        functools.partial(batch, lambda tensor: tensor is first),
        functools.partial(batch, lambda tensor: len(tensor) == len(first)),
    ]
    # Repeating a matrix makes it singular, and repeating a convolution's every axis makes it endless.
    return batches if name.startswith(("linalg.", "nn.functional.conv")) else [every_axis, *batches]


def enlarged(name, samples):
    for arguments in samples:
        first = next((each for each in leaves(arguments) if isinstance(each, torch.Tensor)), None)
        for grow in growths(name, first) if elements(first) > 1 else ():
            for doublings in range(1, LARGE.bit_length()):  # since an outer product grows faster than its operands
                grown = map_tensors(functools.partial(grow, 1 << doublings), arguments)
                if (result := run_in_pytorch(name, grown)) is None:
                    break
                if max(elements(grown), result) > LARGE * 2 // 3:
                    return grown
    return None


def conformance_cases(only, sizes):
    import conformance

    for op in conformance.op_db:
        if conformance.comparable(op) and only.search(op.full_name) and (samples := fullest_samples(op)):
            for size in sizes:
                if arguments := samples[0] if size == "small" else enlarged(op.name, samples):
                    yield op.full_name, size, False, functools.partial(bind_sample, op.name, arguments)


def common_cases(only, sizes):
    for (name, case), size in itertools.product(common_operators.CASES.items(), sizes):
        if only.search(name):
            yield name, size, True, functools.partial(bind_common, case, size)


def main():
    parser = parser_with_options(__doc__)
    parser.add_argument("--common", action=argparse.BooleanOptionalAction, help="only the common ops, or only the rest")
    parser.add_argument("--size", choices=list(BUDGETS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    use_threads(options.threads)
    policy.COMPILE_WORK = policy.LOADING_WORK = 0
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    sizes = [options.size] if options.size else list(BUDGETS)
    common = () if options.common is False else common_cases(options.only, sizes)
    others = () if options.common else conformance_cases(options.only, sizes)
    results, refused = [], {}
    for name, *case in itertools.chain(common, others):
        try:
            results += measure(name, *case)
        except Exception as error:
            refused[name] = type(error).__name__
    report(results, options.worst)
    if refused:
        print("raised:", ", ".join(f"{name} ({error})" for name, error in refused.items()))


if __name__ == "__main__":
    main()
