"""The steps that random programs are made of. Each writes a few lines, and gives its result if others may use it."""

import contextlib
import math

from fuzz.named_sizes import least, most
from fuzz.program_layers import attention, convolution, embedding, int8_product, loss, normalization, pooling, product
from fuzz.program_writer import FLOATS, MOST_ELEMENTS, SIZES, Spoiled, Unfit, Writer, plain_zeros

ROUNDED_FUNCTIONS = (
    *("exp", "expm1", "exp2", "log", "log1p", "log2", "log10", "sqrt", "erf", "erfc", "lgamma", "sigmoid"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


def _axis(w, x):
    return w.random.randrange(x.ndim)


def _slices(w, shape):
    def part(size):
        start = w.one_of("", 0, 1, w.one_of(w.random.randint(0, least(size) // 2), size // 2, -3, 2))
        stop = w.one_of("", "", -1, size - size // 3, w.size(3, 8, 16, 64))
        index = w.one_of(w.random.randrange(least(size) or 1), -1, size // 2)
        return w.one_of(":", f"{start}:{stop}", f"{start}:{stop}:{w.one_of(2, 3)}", *[index] * bool(size))

    return ", ".join(str(part(size)) for size in shape) or "..."


def _operand(w, x):
    if w.chance(0.25):
        return w.scalar((0.5, -2.0, 1.0, 0.0, -0.0, 3.0, math.inf) if x.is_float and not w.is_smooth else (1, 2, 3, 0))
    return w.shaped(
        x.shape, w.dtype() if w.chance(0.15) and x.numel > 1 else x.dtype, broadcasts=x.dtype not in FLOATS[2:]
    )


def unary(w):
    x = w.pick()
    if w.is_smooth:
        return w.let(w.one_of(f"{x}.tanh()", f"{x}.sin()", f"{x}.sigmoid()", f"F.gelu({x})", f"(1 + {x} * {x}).log()"))
    methods = "neg", "abs", "floor", "ceil", "round", "trunc", "isnan", "isinf", "logical_not"
    if w.chance(0.15):
        return w.let(f"{x}.nan_to_num().signbit()" if x.is_float else f"~{x}")
    return w.let(f"{x}.{w.one_of(*methods)}()")


def arithmetic(w):
    x = w.pick()
    symbols = ("+", "-", "*") if w.is_smooth else ("+", "-", "*", "+", "*", "/")
    result = w.let(f"{x} {w.one_of(*symbols)} {_operand(w, x)}")
    return w.let(f"{result}.tanh()") if w.is_smooth and w.chance(0.5) else result


def comparison(w):
    x = w.pick()
    condition = w.let(f"{x} {w.one_of('==', '!=', '<', '<=', '>', '>=')} {_operand(w, x)}")
    return w.let(f"torch.where({condition}, {w.shaped(x.shape, w.dtype(), True)}, {x})") if w.chance(0.6) else condition


def extreme(w):
    x = w.pick()
    y = w.shaped(x.shape, x.dtype, True)
    forms = [plain_zeros(each, x) for each in (f"{x}.maximum({y})", f"{x}.minimum({y})", f"{x}.relu()")]
    return w.let(w.one_of(*forms, f"{x}.copysign({y}.nan_to_num())"))


def bits(w):
    x = w.pick()
    x = w.cast(x, w.one_of("int64", "int32", "int8", "uint8")) if x.is_float else x
    y = w.shaped(x.shape, x.dtype, True)
    return w.let(w.one_of(*(f"{x} {symbol} {y}" for symbol in ("&", "|", "^", "<<", ">>")), f"{x} ** ({y} & 7)"))


def division(w):
    """PyTorch traps on the lowest integer over -1, and its remainders of floats far apart are not exact."""
    x = w.summable(w.pick(lambda each: each.dtype != "bool"), 1)
    y = w.summable(w.shaped(x.shape, x.dtype, True), 1)
    if not x.is_float:
        y = w.let(f"torch.where(({y} == 0) | ({y} == -1) & ({x} == -{x}), 3, {y})")
    forms = f"{x} // {y}", f"{x}.div({y}, rounding_mode='trunc')", f"{x}.fmod({y})", plain_zeros(f"{x} % {y}", x)
    return w.let(w.one_of(*forms))


def conversion(w):
    return w.cast(w.pick(), w.dtype())


def rounded_function(w):
    x = w.pick(lambda each: not w.depth and each.dtype in (*FLOATS, "int8", "bool"))
    name = w.one_of(*ROUNDED_FUNCTIONS, "pow", "atan2")
    if name in ("sinh", "cosh"):  # PyTorch's overflow too early
        x = w.let(f"torch.where({x}.isinf(), {x}, {x}.clamp(-80, 80))")
    other = w.shaped(x.shape, x.dtype) if name in ("pow", "atan2") and x.is_float else ""
    w.rounded.append(w.let(f"{x}.{name if other or name in ROUNDED_FUNCTIONS else 'exp'}({other})"))


def creation(w):
    shape = w.pick().shape
    forms = [f"torch.arange({math.prod(shape)}).view({shape})", f"torch.full({shape}, {w.scalar((0, 1, 2, 3))})"]
    forms += [f"torch.tensor({[w.random.randrange(4) for _ in range(w.one_of(1, 3, 9))]})"]
    drawn = f"torch.rand({shape}, generator=generator)", f"torch.randperm({math.prod(shape)}, generator=generator)"
    forms += drawn * (not w.depth)
    return w.cast(w.let(w.one_of(*forms)), w.dtype()) if w.is_smooth else w.let(w.one_of(*forms))


def complex_product(w):
    x = w.cast(w.pick(), w.one_of("float64", w.dtype() if w.is_smooth else "float32"))
    x, y = (w.summable(each, 2, finite=True) for each in (x, w.shaped(x.shape, x.dtype)))
    return w.let(f"torch.view_as_real(torch.complex({x}, {y}) * torch.complex({y}, {x}).conj()) + 0.0")


def view(w):
    x = w.pick(lambda each: each.ndim)
    axis = _axis(w, x)
    forms = [f"{x}[{_slices(w, x.shape)}]"] * 3 + [f"{x}.permute({w.random.sample(range(x.ndim), x.ndim)})"] * 2
    if x.ndim < 4:
        spread = (*x.shape[:axis], w.size(1, 2, 3, 8), *x.shape[axis:])
        forms += [
            f"{x}.unsqueeze({axis}).expand({spread})",
            f"{x}.unfold({axis}, {w.one_of(1, 2, 3)}, {w.one_of(1, 2)})",
        ]
    return w.let(w.one_of(*forms, *[f"{x}.diagonal({w.one_of(-1, 0, 1)})"] * (x.ndim > 1)))


def rearrangement(w):
    x = w.pick(lambda each: each.ndim)
    axis, factor = _axis(w, x), w.one_of(*(size for size in SIZES[1:] + x.shape * 4 if size and x.numel % size == 0))
    shape = w.one_of(x.shape[::-1], (x.numel,), (factor, x.numel // factor), (x.numel // factor, factor))
    if w.chance(0.25):
        other = w.shaped((*x.shape[:axis], w.size(x.shape[axis], 0, 1, 5), *x.shape[axis + 1 :]), x.dtype)
        return w.let(f"torch.cat([{x}, {other}{w.one_of('', f', {x}')}], {axis})")
    forms = f"{x}.flip({axis})", f"{x}.roll({w.size(1, -3)}, {axis})", f"F.pad({x}, (1, {w.size(0, 2, -1)}))"
    forms += (
        w.one_of(f"{x}.chunk(3, {axis})[-1]", f"{x}.repeat_interleave(2, {axis})", f"{x}.repeat(2, *[1] * {x.ndim})"),
    )
    return w.let(w.one_of(*forms, *[f"{x}.reshape({shape}).clone()"] * 2, *[f"{x}.tril()"] * (x.ndim > 1)))


def coincidence(w):
    """A window whose place or length makes a special case in some runs only: all of the axis, one element or none."""
    x = w.pick(lambda each: each.ndim and each.numel)
    axis = _axis(w, x)
    size, before = x.shape[axis], ":, " * axis
    if w.chance(0.3):  # as long as the axis, or one element that is broadcast
        y = w.shaped((*x.shape[:axis], size + 2, *x.shape[axis + 1 :]), x.dtype)
        return w.let(f"{x} + {y}[{before}{w.changing(*w.random.sample([2, size + 1], 2))}:]")
    cut = w.changing(*w.random.sample([size, size, size - 1, size + 1, size + 3, size // 2 + 1, 2, 3], 4))
    part = w.one_of(f"{x}[{before}:{cut}]", f"{x}[{before}{cut}:]", f"{x}[{before}-{cut}:]", f"{x}[{before}::{cut}]")
    forms = [part, f"{part}.flatten().clone()", f"torch.cat([{part}, {x}], {axis})", f"{x}.roll({cut}, {axis})"]
    forms += [f"{x}.split({cut}, {axis})[-1]", f"F.pad({x}, (3 - {cut}, 2))", f"{x}[{before}{cut} % {size} - 2]"]
    forms += [f"{x}.diagonal({cut} - 2)", f"{x}.triu({cut} - 2)"] * (x.ndim > 1)
    return w.let(w.one_of(*forms))


def _moved(w, x):
    """Other elements of `x`, which work in place must not overwrite before it has read them."""
    axis = _axis(w, x)
    moves = [f"flip({axis})", f"roll(1, {axis})", f"narrow({axis}, 0, 1)", f"transpose({axis}, -1)"]
    return w.let(f"{x}.{w.one_of(*moves[: 3 + (x.shape[axis] == x.shape[-1])])}")


def update(w):
    """As an optimizer does, replace all of an argument by a function of itself."""
    x = w.writable(w.argument(w.shape(w.one_of(1, 2, 3)), w.dtype()))
    w.do(f"{x}.copy_({_moved(w, x)} {w.one_of('+', '*')} {w.one_of(x, w.shaped(x.shape, x.dtype))})")
    return x


def write(w):
    x = w.writable(w.pick())
    target = w.let(f"{x}[{_slices(w, x.shape)}]") if w.chance(0.6) else x
    is_hazard = target.ndim and w.chance(0.3)
    source = _moved(w, target) if is_hazard else w.shaped(target.shape, x.dtype, x.dtype not in FLOATS[2:])
    source = w.apart(source, target)
    forms = [f"copy_({source})", f"add_({source})", f"sub_({source})", f"fill_({w.scalar((0, 1, 3))})"]
    if not w.is_smooth:
        forms += f"mul_({source})", "neg_()", f"masked_fill_({source} > 1, 2)"
    w.do(f"{target}.{w.one_of(*forms)}")
    return x


def overlapping_writes(w):
    """Windows that overlap in some runs and not in others are written in turn, and each is read in between."""
    x = w.writable(w.pick(lambda each: each.ndim))
    axis = _axis(w, x)
    cut, size = w.size(1, 2, 4, 8), x.shape[axis]
    pair = w.one_of(("1:", ":-1"), (f":{cut}", f"{size // 2}:"), (f"{cut}:", f":{size - size // 3}"), ("::2", "1::2"))
    first, second = (w.let(f"{x}[{':, ' * axis}{each}]") for each in pair)
    w.do(f"{first}.add_({w.apart(w.shaped(first.shape, x.dtype), first)})")
    w.pool.append(w.let(f"{second}.clone()"))
    w.do(f"{second}.mul_({w.scalar((2, 3))})")
    return w.one_of(x, first)


def _indices(w, shape, size, negative=False):
    return w.argument(shape, "int64", (-size * negative, size))


def gather(w):
    x = w.pick(lambda each: each.ndim and each.numel)
    axis, count = _axis(w, x), w.size(*SIZES[:-4])
    if w.chance(0.3):
        shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        return w.let(f"{x}.gather({axis}, {_indices(w, shape, x.shape[axis])})")
    indices = [_indices(w, (count,), size, negative=True) for size in x.shape[axis : axis + w.one_of(1, 1, 2)]]
    if w.chance(0.2):
        indices[0] = f"torch.arange({count}) % {x.shape[axis]}"
    return w.let(f"{x}[{':, ' * axis}{', '.join(indices)}]")


def scatter(w):
    x = w.pick(lambda each: each.ndim and each.numel)
    axis, count = _axis(w, x), w.size(*SIZES[:-4])
    x, shape = w.summable(x, count + 1), (*x.shape[:axis], count, *x.shape[axis + 1 :])
    new = w.summable(w.shaped(shape, x.dtype), 1)
    x = w.writable(x)
    new, size, how = (
        w.apart(new, x),
        x.shape[axis],
        w.one_of("rows", "sum", "copy", *["amax", "amin"] * (not w.is_smooth)),
    )
    if how == "copy":  # which of several writes to one element wins is not defined
        order = w.random.sample(range(least(size)), min(least(size), least(count)))
        w.do(
            f"{x}.index_copy_({axis}, torch.tensor({order}, dtype=torch.int64), {new}.narrow({axis}, 0, {len(order)}))"
        )
        return x
    if how == "rows":
        w.do(f"{x}.index_add_({axis}, {_indices(w, (count,), size)}, {new})")
    elif how == "sum":
        w.do(f"{x}.scatter_add_({axis}, {_indices(w, shape, size)}, {new})")
    else:
        w.do(f"{x}.scatter_reduce_({axis}, {_indices(w, shape, size)}, {new}, '{how}')")
    if x.is_float:
        w.do(f"{x}.add_(0.0)")
    return x


def reduction(w):
    x = w.pick(lambda each: each.ndim)
    axes, keeps = w.random.sample(range(x.ndim), w.one_of(1, w.random.randint(1, x.ndim))), w.chance(0.6)
    terms = math.prod(x.shape[axis] for axis in axes)
    if w.is_smooth:
        forms = f"{x}.sum({axes}, {keeps}) / {terms + 1}", f"{x}.softmax({axes[0]})", f"{x}.tanh().cumsum({axes[0]})"
        forms += (f"{x}.mean({axes}, {keeps})", f"{x}.logsumexp({axes}, {keeps})") * bool(terms)
        return w.let(w.one_of(*forms, f"{x} - {x}.sum({axes}, True) / {terms + 1}"))
    name = w.one_of(
        "sum", "sum", "sum", "prod", "cumsum", "cumprod", "any", "all", *["amax", "amin", "argmax"] * bool(terms)
    )
    if name in ("sum", "prod", "cumsum", "cumprod"):
        x = w.summable(x, terms)
        x = w.let(f"{x}.clamp(-1, 1)") if x.is_float and name.endswith("prod") else x
    arguments = axes[0] if name.startswith("cum") else f"{axes[0] if name in ('prod', 'argmax') else axes}, {keeps}"
    call = f"{x}.{name}({arguments})"
    return w.let(call if name in ("any", "all", "argmax") else plain_zeros(call, x))


def sorting(w):
    x = w.pick(lambda each: each.ndim)
    return w.let(f"{x}.sort(dim={_axis(w, x)}, stable=True)[{w.one_of(0, 1)}]")


def _result_like(w, x):
    """Take some steps, and make a value like `x` of the last."""
    take_steps(w, w.random.randint(1, 3))
    last = w.cast(w.pool[-1], x.dtype)
    if last.shape != x.shape and last.numel:
        last = w.let(f"{last}.flatten().repeat({-(-most(x.numel) // least(last.numel))})[:{x.numel}].view({x.shape})")
    last = last if last.shape == x.shape else x
    return w.let(f"{last}.tanh()") if w.is_smooth else last


def loop(w):
    x = w.pick(lambda each: w.depth < 2)
    y, turns, body = w.shaped(x.shape, x.dtype), _indices(w, (), 4), w.name("body")
    with w.function(body, "torch.tensor(0)", x, y) as (turn, first, second):
        w.pool.remove(turn)
        state = w.random.sample([_result_like(w, x), w.one_of(first, second)], 2)
        w.lines.append(f"return {turn} + 1, {', '.join(state)}")
    return w.let(f"while_loop(lambda turn, *_: turn < {turns}, {body}, (torch.tensor(0), {x}, {y}))[{w.one_of(1, 2)}]")


def scan(w):
    xs, body = w.pick(lambda each: w.depth < 2 and each.ndim and 0 < each.shape[0] < 6), w.name("body")
    carry = w.shaped(xs.shape[1:], xs.dtype)
    with w.function(body, carry, f"{xs}[0]") as parameters:
        result = _result_like(w, carry)
        w.lines.append(f"return {result}, {w.one_of(result, *parameters)}")
    return w.let(f"scan({body}, {carry}, {xs}, reverse={w.chance(0.3)})[{w.one_of(0, 1, 1)}]")


def branch(w):
    x, names = w.pick(lambda each: w.depth < 2), [w.name("branch") for _ in range(2)]
    for name in names:
        with w.function(name):
            result = _result_like(w, x)
            w.lines.append(f"return {result}")
    return w.let(f"cond({_indices(w, (), 2)} > 0, {', '.join(names)})")


def reading(w):
    x = w.pick(lambda each: not w.depth and each.numel)
    number = f"{x}[{(0,) * x.ndim}].item()"
    return w.let(
        w.one_of(f"torch.full({x.shape}, {number}, dtype={x}.dtype)", f"{x}.clone() if {number} > 0 else {x}.flip(())")
    )


def selection(w):
    """Its size comes from the values."""
    x = w.pick(lambda each: not w.depth and each.ndim)
    return w.let(f"{x}[{w.argument(x.shape[:1], 'int64', (0, 4))} > 0]")


def sharing(w):
    """NumPy's view of a tensor stays live, so it is read and written steps later."""
    if w.depth or w.is_smooth:
        raise Unfit("NumPy sees no captured value, and nothing that needs a gradient")
    if not w.shared_arrays or w.chance(0.3):
        x, array = w.writable(w.pick(lambda each: each.dtype != "bfloat16")), w.name("array")
        w.do(f"{array} = {x}.numpy()")
        w.shared_arrays.append(array)
        return x
    array = w.one_of(*w.shared_arrays)
    if w.chance(0.5):
        return w.do(f"{array}[...] = {w.scalar((0, 1))}")
    return w.let(f"torch.from_numpy({array}{w.one_of('', '.copy()')})")


# Each with its weight.
_FOR_ANY = {unary: 4, arithmetic: 8, creation: 1, complex_product: 0.3, view: 8, rearrangement: 5, write: 8}
_FOR_ANY |= {gather: 2, scatter: 3, reduction: 7, product: 4, convolution: 1, loop: 1.5, scan: 1, branch: 1}
_FOR_ANY |= {overlapping_writes: 2, pooling: 1, embedding: 1}
_FOR_SMOOTH = {normalization: 6, attention: 4, loss: 3, convolution: 2}
_FOR_EXACT = {comparison: 3, extreme: 2, bits: 2, division: 2, conversion: 3, rounded_function: 5, sorting: 0.5}
_FOR_EXACT |= {update: 2.5}
_FOR_INTERACTIVE = {
    coincidence: 8,
    reading: 1,
    selection: 1,
    sharing: 3,
    loop: 0.3,
    scan: 0.3,
    branch: 0.3,
    convolution: 2.5,
}


def weighted_steps(w):
    return _FOR_ANY | (_FOR_SMOOTH if w.is_smooth else _FOR_EXACT) | (_FOR_INTERACTIVE if w.is_interactive else {})


def take_steps(w, count):
    steps = weighted_steps(w)
    while count:
        with contextlib.suppress(Unfit):
            result = w.random.choices(list(steps), list(steps.values()))[0](w)
            if result is not None and result.numel <= MOST_ELEMENTS:
                w.pool.append(result)
            count -= 1


def _gradients(w, results):
    leaves = [name for name in w.arguments if getattr(w.scopes[0][name], "requires_grad", False)]
    sine = "checkpoint(torch.sin, {}, use_reentrant=False)" if w.chance(0.2) else "{}.sin()"
    terms = [f"{sine.format(each)}.sum()" for each in (*results, leaves[0])]
    w.do(f"gradients = torch.autograd.grad({' + '.join(terms)}, [{', '.join(leaves)}], materialize_grads=True)")
    return [w.let(f"gradients[{at}]") for at in range(len(leaves))]


def write_program(seed, choose_sizes=None):
    """The writer, whose scopes hold PyTorch's values, and the names of the program's results."""
    try:
        return _written(Writer(seed, choose_sizes))
    except (Spoiled, Unfit):
        return write_program(f"{seed} again", choose_sizes)


def _written(w):
    w.pool.append(w.argument(w.shape(), w.dtype()))
    take_steps(w, w.random.randint(2, 6 if w.is_smooth else 12))
    results = w.results()
    if w.is_smooth:
        results = [w.let(f"{each}.detach()") for each in results] + _gradients(w, results)
    elif w.chance(0.05):
        results.append(int8_product(w))
    return w, results + w.rounded
