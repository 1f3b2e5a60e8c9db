"""The bootstrap's draws. They depend only on seeds and counts, so agents that met the same users stay paired."""

import numpy as np

from relational_gym.streams import stream

RESAMPLES = 1000


def block_edges(episodes: int, most_blocks: int) -> np.ndarray:
    """Where each block of episodes starts, and where the last one ends."""
    blocks = min(episodes, most_blocks)
    return np.arange(blocks + 1) * episodes // blocks


def block_weights(rng: np.random.Generator, sizes: np.ndarray) -> np.ndarray:
    """(RESAMPLES, blocks): what turns the sums over blocks of these sizes into resampled means."""
    drawn = rng.integers(len(sizes), size=(RESAMPLES, len(sizes))) + len(sizes) * np.arange(RESAMPLES)[:, None]
    times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
    return times / (times @ sizes)[:, None]


def over_seeds(resamples: np.ndarray, purpose: str = "bootstrap seeds") -> np.ndarray:
    """(RESAMPLES,) means of seeds drawn with replacement, from each seed's (seeds, RESAMPLES) values."""
    drawn = stream(0, purpose).integers(len(resamples), size=resamples.shape)
    return np.take_along_axis(resamples, drawn, 0).mean(0)
