"""The source of random numbers, which gives the same stream as PyTorch's CPU generator."""

from __future__ import annotations

import operator
import os
import weakref
from typing import Any

import numpy as np

from rushlight._core import dtypes, observers
from rushlight._core.binding import TYPES, instance_of
from rushlight._core.device import CPU, META, Device, available_device
from rushlight._core.errors import ArgumentError, DeviceError, DomainError, ShapeError
from rushlight._core.interpreters import thread
from rushlight._core.locking import Loan, lock
from rushlight._core.mutation import copy_into
from rushlight._core.storage import Array, Storage
from rushlight._core.tensor import Tensor, holding

WORDS = 624
_FIRST_SEED = 67280421310721
_LOW_WORD = 0xFFFFFFFF

# The bytes of `get_state`, placed as PyTorch places them so that either can resume the other's checkpoints.
_SAVED = np.dtype(
    {
        "names": ["seed", "left", "seeded", "position", "words", "spare", "has_spare"],
        "formats": ["u8", "i4", "i4", "u8", f"{WORDS}u8", "f8", "i4"],
        "offsets": [0, 8, 12, 16, 24, 5024, 5040],
        "itemsize": 5056,
    }
)

STATES: weakref.WeakSet[Storage] = weakref.WeakSet()
"""The storages that hold part of a generator's state."""


class Generator:
    """A Mersenne Twister. Pass one as `generator=` to draw from a stream apart from the default one."""

    device = CPU

    def __init__(self, device: str | Device = CPU) -> None:
        if available_device(device) is META:
            raise DeviceError("the meta device has no generator, since nothing is drawn there")
        # These are only ever written in place, so that a compiled function sees them as state like any other.
        self._seed = _constant(_seed_bits(_FIRST_SEED))
        self._state = _constant(_FIRST_STATE.copy())  # the words, then the position of the next to be used
        self._state._is_random_state = True
        self._spare = _constant(np.full((), np.nan))  # the unused second of a pair of normal samples, or NaN
        STATES.update([self._seed._storage, self._state._storage, self._spare._storage])

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from a seed, of which the low 32 bits count."""
        seed = operator.index(seed)
        if not -(1 << 63) <= seed < 1 << 64:
            raise DomainError(f"a seed must fit in 64 bits, got {seed}")
        self._restore(seed % (1 << 64), _seeded_state(seed), np.nan)
        return self

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and give that seed."""
        observers.unreplayable("it seeds a random generator unpredictably")
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream last started from."""
        observers.unreplayable("it reads a random generator's seed")
        return int(self._seed._array.view(np.uint64))

    def get_state(self) -> Tensor:
        """The place in the stream, as a tensor of bytes."""
        saved = np.zeros(1, _SAVED)
        with lock:
            state, spare = self._state._elements("get_state()"), self._spare._elements("get_state()")
            saved["seed"], saved["seeded"], saved["words"] = self.initial_seed(), 1, state[:WORDS]
            saved["position"], saved["left"] = state[WORDS], WORDS + 1 - state[WORDS]
            if not np.isnan(spare):
                saved["spare"], saved["has_spare"] = spare, 1
        return holding(saved.view(np.uint8))

    def set_state(self, new_state: Tensor) -> Generator:
        """Return to a place that `get_state` gave."""
        if not isinstance(new_state, Tensor) or new_state.dtype is not dtypes.uint8:
            raise ArgumentError("a generator's state must be the uint8 tensor that get_state() gave")
        if new_state.shape != (_SAVED.itemsize,):
            raise ShapeError(f"a generator's state has {_SAVED.itemsize} bytes, got shape {tuple(new_state.shape)}")
        (saved,) = new_state._elements("set_state()").copy().view(_SAVED)
        if not (saved["seeded"] and 1 <= saved["left"] <= WORDS):
            raise DomainError("these bytes are not the state of a generator")
        state = np.append(saved["words"].astype(np.uint32), np.uint32(WORDS + 1 - saved["left"]))
        self._restore(int(saved["seed"]), state, saved["spare"] if saved["has_spare"] else np.nan)
        return self

    def clone_state(self) -> Generator:
        """A separate generator at the same place in the stream."""
        return Generator().set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        """With the state as PyTorch has it: the seed, an offset that only a GPU's has, and the bytes."""
        return Generator, (CPU,), (self.initial_seed(), None, self.get_state())

    def __setstate__(self, state: tuple[int, None, Tensor] | Tensor) -> None:
        self.set_state(state[-1] if isinstance(state, tuple) else state)  # an older pickle has only the bytes

    def _restore(self, seed: int, state: Array, spare: float) -> None:
        with lock:
            copy_into(self._seed, _constant(_seed_bits(seed)))
            copy_into(self._state, _constant(state))
            copy_into(self._spare, _constant(np.full((), spare)))


TYPES["Generator"] = (Generator,), instance_of(Generator)


def loan_of(part: Array) -> Loan:
    """Take a part of a generator's state away. Whoever draws meanwhile gets an unrelated stream, and so no repeats."""
    if part.dtype == np.uint32:
        import hashlib  # which is slow to import

        words = np.frombuffer(hashlib.shake_128(part.tobytes()).digest(WORDS * part.itemsize), np.uint32)
        return Loan(part, np.append(words, np.uint32(WORDS)))
    return Loan(part, np.array(np.nan) if part.dtype == np.float64 else None)


def _constant(array: Array) -> Tensor:
    """A tensor that a compiled function makes afresh, with these values, on each call."""
    tensor = holding(array)
    if thread.observer is None:
        return tensor
    thread.observer.borrowed(tensor)
    return tensor.clone()


def _seed_bits(seed: int) -> Array:
    return np.array(seed, np.uint64).view(np.int64)


def _seeded_state(seed: int) -> Array:
    """The twister's standard initial words, all marked as used."""
    words = [seed & _LOW_WORD]
    for index in range(1, WORDS):
        words.append((1812433253 * (words[-1] ^ words[-1] >> 30) + index) & _LOW_WORD)
    return np.array([*words, WORDS], np.uint32)


_FIRST_STATE = _seeded_state(_FIRST_SEED)
default_generator = Generator()
default_generator.seed()


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, and give it."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seed the default generator unpredictably, and give the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed of the default generator."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's place in its stream, as a tensor of bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Return the default generator to a place that `get_rng_state` gave."""
    default_generator.set_state(new_state)
