"""Training a transformer on a text, testing it on a part that it has not seen, and letting it write."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import rushlight
from rushlight import Tensor, nn, optim
from rushlight.cli._text import printable
from rushlight.cli._transformer import Transformer
from rushlight.nn import functional as F

CONTEXT = 64  # how many characters the model sees
BATCH = 12
PEAK_RATE = 3e-3
HELD_OUT_PART = 10  # the last tenth of the text is never trained on
HELD_OUT_BATCHES = 10
SHORTEST_TEXT = HELD_OUT_PART * (CONTEXT + 1)
SAMPLE_LENGTH = 400
TEMPERATURE = 0.7  # below 1, sampling favours the likelier characters
STEPS_PER_LINE = 20


def run(text: str, steps: int, compiled: bool) -> None:
    """Train for that many steps, and print the progress and the results."""
    rushlight.manual_seed(0)
    alphabet = sorted(set(text))
    token_of = {character: token for token, character in enumerate(alphabet)}
    tokens = rushlight.tensor([token_of[character] for character in text])
    split = len(tokens) - len(tokens) // HELD_OUT_PART
    training, held_out = tokens[:split], tokens[split:]

    model = Transformer(len(alphabet), CONTEXT)
    weights = sum(parameter.numel() for parameter in model.parameters())
    print(f"Training {weights:,} weights on {len(text):,} characters of {len(alphabet)} kinds", flush=True)

    optimizer = optim.AdamW(model.parameters(), lr=PEAK_RATE, betas=(0.9, 0.99), weight_decay=0.1)
    schedule = optim.lr_scheduler.LambdaLR(optimizer, lambda done: warm_up_then_cosine(done, steps))

    def train_step(windows: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = next_character_loss(model, windows)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
        optimizer.step()
        return loss

    step: Any = rushlight.compile(train_step, fullgraph=True) if compiled else train_step

    def losses() -> Iterator[float]:
        for _ in range(steps):
            yield step(random_windows(training)).item()
            schedule.step()

    start = time.perf_counter()
    show_progress(losses(), steps)
    seconds = time.perf_counter() - start
    compile_seconds = step.stats.compile_seconds if compiled else 0.0

    print(f"held-out loss {mean_loss(model, held_out):.4f}")
    print(f"compile time {compile_seconds:.2f} s")
    print(f"steps per second {steps / (seconds - compile_seconds):.1f}", flush=True)
    predict = rushlight.compile(model, fullgraph=True) if compiled else model
    sample = "".join(alphabet[token] for token in generate(predict, held_out[:CONTEXT]))
    print(f"\nsample:\n{printable(sample, sys.stdout.encoding)}", flush=True)


def warm_up_then_cosine(done: int, steps: int) -> float:
    """The share of the peak rate: it rises for a tenth of the run, and falls along a cosine to a tenth."""
    rise = min((done + 1) / math.ceil(steps / 10), 1)
    return rise * (0.1 + 0.9 * (1 + math.cos(math.pi * done / steps)) / 2)


def random_windows(tokens: Tensor) -> Tensor:
    """A batch of stretches of the text, each a context and the character after it."""
    starts = rushlight.randint(len(tokens) - CONTEXT, (BATCH, 1))
    return tokens[starts + rushlight.arange(CONTEXT + 1)]


def next_character_loss(model: Transformer, windows: Tensor) -> Tensor:
    """The mean of -log p(character | those before it)."""
    scores = model(windows[:, :-1])
    return F.cross_entropy(scores.flatten(0, 1), windows[:, 1:].flatten())


def mean_loss(model: Transformer, tokens: Tensor) -> float:
    with rushlight.no_grad():
        total = sum(next_character_loss(model, random_windows(tokens)).item() for _ in range(HELD_OUT_BATCHES))
    return total / HELD_OUT_BATCHES


def generate(predict: Callable[[Tensor], Tensor], context: Tensor) -> list[int]:
    """Continue a text token by token. The context slides along and keeps its size, so one compiled graph serves."""
    tokens = []
    with rushlight.no_grad():
        for _ in range(SAMPLE_LENGTH):
            scores = predict(context[None].clone())[0, -1]
            token = rushlight.multinomial(F.softmax(scores / TEMPERATURE, dim=-1), 1)
            context = rushlight.cat([context[1:], token])
            tokens.append(token.item())
    return tokens


def show_progress(losses: Iterator[float], steps: int) -> None:
    """Consume the losses, with a bar on a terminal and plain lines elsewhere."""
    if sys.stdout.isatty():
        from tqdm import tqdm  # slow to import, and a log does without it

        with tqdm(losses, total=steps, unit="step", file=sys.stdout) as bar:
            for loss in bar:
                bar.set_postfix_str(f"loss {loss:.4f}", refresh=False)
        return
    for number, loss in enumerate(losses, start=1):
        if number in (1, steps) or number % STEPS_PER_LINE == 0:
            print(f"step {number} loss {loss:.4f}", flush=True)
