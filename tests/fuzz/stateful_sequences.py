"""Training on sequences, whose number and length change at every call, with what interrupts a recording or a tape."""

from concurrent.futures import ThreadPoolExecutor

from fuzz.named_sizes import NEAR_VECTORS
from fuzz.stateful_changes import CHANGES, another
from fuzz.stateful_training import WIDTH, Network, Training

import rushlight as rl
from rushlight import nn
from rushlight._core.interpreters import thread
from rushlight.nn import functional as F

_WORDS = 7
_MOST_ITERATIONS = 17
_LARGER = (31, 32, 33, 64, 65)


class Softsign(rl.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x / (1 + x * x).sqrt()

    @staticmethod
    def backward(ctx, grad):
        return grad * (1 + ctx.saved_tensors[0].square()) ** -1.5


def uninterrupted(reader, x):
    return x


def function(reader, x):
    return Softsign.apply(x)


def hook(reader, x):
    if x.requires_grad:
        x.register_hook(lambda grad: grad * 0.5)
    return x


def reading_hook(reader, x):
    if x.requires_grad:
        x.register_hook(lambda grad: reader.seen.append(rl.tensor(grad.sum().item(), dtype=grad.dtype)))
    return x


def on_another_thread(reader, x):
    """That thread reads a pending result, or makes a view of it, which this one goes on to use."""
    is_deferred, values = thread.deferral is not None, x.detach()

    def work():
        with rl.deferred(is_deferred and reader.thread_defers):
            return values[1:] * 2 if reader.thread_computes else values[1:]

    with ThreadPoolExecutor(1) as pool:
        reader.seen.append(pool.submit(work).result().sum(0))
    return x


INTERRUPTIONS = [uninterrupted, function, hook, reading_hook, on_another_thread]


class Reader(nn.Module):
    """Adds to each row what it makes of a sequence of tokens."""

    def __init__(self, random):
        super().__init__()
        self.way = random.choice([self._pool, self._attend, self._recur, self._iterate, self._iterate])
        self.embedding = nn.Embedding(_WORDS, WIDTH, padding_idx=random.choice([None, 0]))
        is_recurrent = self.way == self._recur
        self.layer = random.choice([nn.GRU, nn.LSTM, nn.RNN] if is_recurrent else [nn.Linear])(WIDTH, WIDTH)
        self.interrupt = random.choice([uninterrupted, *INTERRUPTIONS])
        self.thread_defers, self.thread_computes = random.random() < 0.5, random.random() < 0.7
        self.tokens, self.seen = None, []

    def forward(self, hidden):
        if self.tokens is None or len(self.tokens) != len(hidden):
            return hidden
        words = self.embedding((self.tokens + 1) % _WORDS)  # whose check needs a preview
        return hidden + self.way(hidden, words)

    def _pool(self, hidden, words):
        present = (self.tokens > 0).unsqueeze(2)
        return (self.interrupt(self, self.layer(words)) * present).sum(1) / (present.sum(1) + 1)

    def _attend(self, hidden, words):
        keys = self.interrupt(self, self.layer(words))
        mixed = F.scaled_dot_product_attention(words, keys, words, is_causal=True)
        return F.scaled_dot_product_attention(hidden.unsqueeze(1), keys, mixed).squeeze(1)

    def _recur(self, hidden, words):
        return self.interrupt(self, self.layer(words.transpose(0, 1))[0])[-1]

    def _iterate(self, hidden, words):
        """The tape is as long as the sequence."""
        states = [hidden]
        for position, word in enumerate(words[:, :_MOST_ITERATIONS].unbind(1)):
            state = (self.layer(states[-1]) + word).tanh()
            states.append(self.interrupt(self, state) if position == 3 else state)
        return rl.stack(states).mean(0)


class SequenceNetwork(Network):
    def __init__(self, random):
        super().__init__(random)
        self.extras.append(Reader(random))


def interruption(training, random):
    training.reader.interrupt = another(training.reader.interrupt, INTERRUPTIONS, random)


SEQUENCE_CHANGES = [*[each for each in CHANGES if each.__name__ != "size"], *[interruption] * 4]


class SequenceTraining(Training):
    make_network = SequenceNetwork

    def __init__(self, random, compile):
        super().__init__(random, compile)
        self.random, self.reader = random, self.model.extras[0]
        self.first_empty = random.randrange(12, 30)  # late, since the mean of no losses spreads NaN
        self.last_square = random.choice([0, 0, 5, 8])  # until then the length is the batch size, as if by chance

    def _size(self):
        choices = (0, 0, 1) if self.calls >= self.first_empty else (1,)
        return self.random.choice(self.random.choices([NEAR_VECTORS, _LARGER, choices], [14, 3, 1])[0])

    def batch(self):
        self.feed.size = self._size()
        length = self.feed.size if self.calls < self.last_square else self._size()
        x, target, labels = super().batch()
        self.reader.tokens, self.reader.seen = rl.tensor(self.numbers.randint(_WORDS, size=(len(x), length))), []
        return x, target, labels

    def state(self):
        return super().state() | {f"seen {index}": each for index, each in enumerate(self.reader.seen)}
