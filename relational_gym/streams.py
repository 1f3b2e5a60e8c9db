"""Random streams that one seed keeps apart by their purpose."""

import hashlib
import zlib
from typing import Any

import numpy as np

from relational_gym.errors import whole_number


def stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """Independent of every other purpose and index, and of `env.reset(seed=...)` for any ordinary seed."""
    key = (zlib.crc32(purpose.encode()), *indices)
    return np.random.default_rng(np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=key))


def sealed(rng: np.random.Generator) -> np.random.Generator:
    """A generator with the same draws, whose `seed_seq` tells nothing of the seed and purpose that it came from."""
    state: Any = rng.bit_generator.state
    bits = np.random.PCG64(int.from_bytes(hashlib.sha256(repr(state).encode()).digest()))
    bits.state = state
    return np.random.Generator(bits)


def derived_seed(seed: int, purpose: str, *indices: int) -> int:
    """For libraries that want a number. It is 63 bits long, so it does not meet a seed that someone chose."""
    return int(stream(seed, purpose, *indices).integers(2**63))
