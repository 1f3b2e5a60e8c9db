"""Random streams that one seed keeps apart by their purpose."""

import zlib

import numpy as np

from relational_gym.errors import whole_number


def stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """Independent of every other purpose and index, and of `env.reset(seed=...)` for any ordinary seed."""
    key = (zlib.crc32(purpose.encode()), *indices)
    return np.random.default_rng(np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=key))


def derived_seed(seed: int, purpose: str, *indices: int) -> int:
    """For libraries that want a number. It is 63 bits long, so it does not meet a seed that someone chose."""
    return int(stream(seed, purpose, *indices).integers(2**63))
