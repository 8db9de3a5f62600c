"""A random training program: a tiny model, an optimizer, a step, and all the Python state that the step reads.

Everything in it is smooth, so that rounding cannot grow into a difference within one step.
"""

import dataclasses
import functools

import numpy as np

import rushlight as rl
from rushlight import distributions, nn, optim
from rushlight.nn import functional as F
from rushlight.optim import lr_scheduler
from rushlight.utils.checkpoint import checkpoint

WIDTH = 4
LOSS_SCALE = 1.0
TARGET_SHIFT = None


class SignedMomentum(optim.Optimizer):
    """A user's optimizer, whose settings are guarded by value."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr, "momentum": 0.5})

    @rl.no_grad()
    def step(self, closure=None):
        with rl.enable_grad():
            loss = closure and closure()
        for group in self.param_groups:
            for parameter in (each for each in group["params"] if each.grad is not None):
                state = self.state[parameter]
                if not state:
                    state["mean"] = rl.zeros_like(parameter)
                state["mean"].lerp_(parameter.grad.tanh(), group["momentum"])
                parameter.sub_(state["mean"], alpha=group["lr"])
        return loss


# A large `eps` keeps a gradient that is all rounding from becoming a full step.
OPTIMIZERS = [
    optim.SGD,
    functools.partial(optim.SGD, momentum=0.9, weight_decay=0.01),
    functools.partial(optim.Adam, eps=0.01),
    functools.partial(optim.AdamW, eps=0.01, amsgrad=True),
    functools.partial(optim.RMSprop, eps=0.01, momentum=0.5),
    *(functools.partial(kind, eps=0.01) for kind in (optim.Adagrad, optim.Adadelta, optim.Adamax)),
    *(functools.partial(kind, eps=0.01) for kind in (optim.NAdam, optim.RAdam)),
    optim.ASGD,
    optim.Rprop,
    SignedMomentum,
]
SCHEDULES = [
    lambda optimizer: lr_scheduler.StepLR(optimizer, step_size=5, gamma=0.5),
    lambda optimizer: lr_scheduler.CosineAnnealingWarmRestarts(optimizer, T_0=9),
    lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step // 6)),
    lambda optimizer: lr_scheduler.CyclicLR(optimizer, 0.01, 0.1, 4, cycle_momentum="betas" in optimizer.defaults),
]
NORMS = [nn.Identity, nn.Identity, nn.BatchNorm1d, nn.LayerNorm]
ACTIVATIONS = [nn.Tanh, nn.SiLU, nn.Sigmoid]


def squared_error(output, target, labels):
    return F.mse_loss(output, target)


def cross_entropy(output, target, labels):
    return F.cross_entropy(output, labels)


def policy_gradient(output, target, labels):
    policy = distributions.Categorical(logits=output)
    return -(policy.log_prob(labels) * target[:, 0].tanh()).mean() - 0.1 * policy.entropy().mean()


def evidence_bound(output, target, labels):
    posterior = distributions.Normal(output, F.softplus(output) + 0.5)
    divergence = distributions.kl_divergence(posterior, distributions.Normal(target, 1.0))
    return (posterior.rsample() - target).square().mean() + divergence.mean()


CRITERIA = [squared_error, cross_entropy, policy_gradient, evidence_bound]


class Network(nn.Module):
    def __init__(self, random):
        super().__init__()
        self.first, self.norm = nn.Linear(WIDTH, WIDTH), random.choice(NORMS)(WIDTH, eps=0.1)
        self.activation, self.dropout = nn.Tanh(), nn.Dropout(random.choice([0.0, 0.0, 0.25]))
        self.extras, self.head = nn.ModuleList(), nn.Linear(WIDTH, WIDTH, bias=False)
        self.register_buffer("offset", rl.zeros(WIDTH))
        self.gain, self.memory = 1.0, None
        self.remembers = random.random() < 0.15
        self.is_reentrant = random.choice([None] * 10 + [False, True])

    def block(self, hidden):
        return self.dropout(self.activation(self.norm(hidden)))

    def forward(self, x):
        hidden = self.first(x.to(self.offset.dtype)) + self.offset
        if self.is_reentrant is not None and hidden.requires_grad:
            hidden = checkpoint(self.block, hidden, use_reentrant=self.is_reentrant)
        else:
            hidden = self.block(hidden)
        for layer in self.extras:
            hidden = layer(hidden).tanh()
        if self.remembers:
            if self.memory is not None:
                hidden = hidden + self.memory.to(hidden.dtype)
            self.memory = hidden.detach().mean(0).tanh()
        return self.head(hidden) * self.gain


@dataclasses.dataclass
class Config:
    criterion: object
    clip: float | None = None
    penalty: float = 0.0
    set_to_none: bool = True
    weights: list = dataclasses.field(default_factory=lambda: [1.0, {"extra": 0.5}])
    mask: np.ndarray = dataclasses.field(default_factory=lambda: np.ones(WIDTH, np.float32))


@dataclasses.dataclass
class Feed:
    """How the next calls' arguments are made."""

    dtype: type
    size: int = 3
    strides: str = "contiguous"
    aliasing: str = "apart"
    needs_grad: bool = False
    # These two last for one call.
    is_short: bool = False
    bad_label: bool = False
    temperature: float = 1.0
    accumulation: int = 1


class Training:
    """`compile` is applied to a part that is chosen at random: all of the step, the loss, the model or the update."""

    make_network = Network

    def __init__(self, random, compile):
        globals().update(LOSS_SCALE=1.0, TARGET_SHIFT=None)
        self.numbers = np.random.RandomState(random.getrandbits(32))
        self.make_optimizer = random.choice(OPTIMIZERS)
        # Rprop takes signs, and in float32 rounding would now and then flip one.
        self.takes_signs = self.make_optimizer is optim.Rprop
        is_double = self.takes_signs or random.random() < 0.5
        self.is_exact = is_double
        """Whether nothing has been computed in float32."""
        self.model = self.make_network(random).to(rl.float64 if is_double else rl.float32)
        self.optimizer = self.make_optimizer(self.model.parameters(), lr=0.05)
        self.make_schedule = random.choice([None, None, *SCHEDULES]) if self.make_optimizer in OPTIMIZERS[:-1] else None
        self.schedule = self.make_schedule and self.make_schedule(self.optimizer)
        self.config = Config(random.choice(CRITERIA))
        self.feed = Feed(np.float64 if is_double else np.float32)
        self.average = rl.zeros((), dtype=rl.float64)
        self.is_logging, self.log, self.logged = False, [], 0
        self.handles, self.kept, self.checkpoint = [], [], None
        self.calls = 0
        self.style = random.choice(["whole"] * 4 + ["closure", "loss", "model", "update"])
        self.step = self._make_step(compile, writes_input=random.random() < 0.25)

    def _make_step(self, compile, writes_input):
        config, smoothing = self.config, 0.5

        def compiled_if(*styles):
            return compile if self.style in styles else lambda function: function

        def set_smoothing(value):
            nonlocal smoothing
            smoothing = value

        self.set_smoothing = set_smoothing
        model = compiled_if("model")(self.model)

        @compiled_if("loss")
        def loss_of(x, target, labels, temperature):
            if writes_input:
                target.mul_(0.5)
            output = model(x) / temperature
            target = target.to(output.dtype) * rl.tensor(config.mask).to(output.dtype)
            if TARGET_SHIFT is not None:
                target = target + TARGET_SHIFT.to(output.dtype)
            loss = config.criterion(output, target, labels) * (LOSS_SCALE * config.weights[0])
            if config.penalty:
                loss = loss + config.penalty * config.weights[1]["extra"] * model.head.weight.square().sum()
            self.average.lerp_(loss.detach().double(), smoothing)
            if self.is_logging:
                self.log.append(loss.detach())
                self.logged += 1
            return loss, output

        @compiled_if("update")
        def update():
            parameters = [each for each in self.model.parameters() if each.grad is not None]
            if config.clip is not None:
                nn.utils.clip_grad_norm_(parameters, config.clip)
            for each in parameters if self.takes_signs else ():
                each.grad.copy_(F.softshrink(each.grad, 1e-6))
            self.optimizer.step()

        @compiled_if("whole", "closure")
        def step(x, target, labels, temperature, *, starts, ends):
            results = {}

            def closure():
                if starts:
                    self.model.zero_grad(config.set_to_none)
                results["loss"], results["output"] = loss_of(x, target, labels, temperature)
                if results["loss"].requires_grad:
                    results["loss"].backward()

            if self.style == "closure" and ends and not self.takes_signs:
                self.optimizer.step(closure)
            else:
                closure()
                if ends:
                    update()
            return results

        return step

    def random_tensor(self, *shape, dtype=None):
        dtype = dtype or self.model.offset.dtype
        return rl.tensor(self.numbers.uniform(-1, 1, shape), dtype=dtype)

    def batch(self):
        feed, size = self.feed, 1 if self.feed.is_short else self.feed.size
        both = rl.tensor(self.numbers.uniform(-1, 1, (2 * size + 2, WIDTH)).astype(feed.dtype))
        start = self.calls % 2
        if feed.strides == "transposed":
            both = both.t().contiguous().t()
        x = both[start : 2 * size : 2] if feed.strides == "stepped" else both[start : start + size]
        target = {
            "apart": lambda: self.random_tensor(size, WIDTH),
            "same": lambda: x,
            "overlapping": lambda: both[start + 1 : start + 1 + size],
            "neighbouring": lambda: both[len(both) - size :],
            "buffer": lambda: self.model.offset.expand(size, WIDTH),
        }[feed.aliasing]()
        if feed.needs_grad:
            x = x.detach().requires_grad_()
        labels = self.numbers.randint(WIDTH, size=size)
        labels[:1] += WIDTH * feed.bad_label
        feed.is_short = feed.bad_label = False
        return x, target, rl.tensor(labels)

    def call(self, batch):
        phase, self.calls = self.calls % self.feed.accumulation, self.calls + 1
        results = self.step(*batch, self.feed.temperature, starts=phase == 0, ends=phase == self.feed.accumulation - 1)
        if self.schedule is not None:
            self.schedule.step()
        return results

    def state(self):
        """Everything by name. It goes round `.grad`, whose readers a replay takes note of."""
        model, optimizer = self.model, self.optimizer
        found = {"average": self.average, "memory": model.memory, "logged": self.logged}
        found |= dict(model.named_buffers())
        for name, parameter in model.named_parameters():
            found |= {name: parameter, f"{name}.grad": parameter._grad}
            found |= {f"{key} of {name}": value for key, value in optimizer.state.get(parameter, {}).items()}
        found |= {f"rate {index}": group["lr"] for index, group in enumerate(optimizer.param_groups)}
        found |= {f"kept {index}": each for index, each in enumerate(self.kept)}
        return found | {f"log {index}": each for index, each in enumerate(self.log[-2:])}
