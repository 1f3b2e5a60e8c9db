"""Draws, and outcomes from a `RowSampler`'s table, in operations that XLA fuses into one loop."""

import jax
import jax.numpy as jnp
import numpy as np

from relational_gym.model.sampling import RowSampler


def draws(key: jax.Array, count: int) -> list[jax.Array]:
    """Uniform 32-bit numbers.

    JAX's generator would cost more than the rest of a step. So each number is an integer hash of the key's own bits
    and a counter, as in SplitMix.
    """
    first, *others = jax.random.key_data(key)
    numbers = [_mixed(first + np.uint32(index * 0x9E3779B9 % 2**32)) for index in range(1, count + 1)]
    for word in others:
        numbers = [_mixed(number ^ word) for number in numbers]
    return numbers


def _mixed(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser (Austin Appleby, public domain), in which each input bit flips half of the output."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def lookup(table: np.ndarray, index: jax.Array) -> jax.Array:
    """A row of a table, with no check of bounds."""
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class AliasSampler:
    """Walker's alias method, which takes one look-up however many outcomes a row has.

    A draw's top bits choose a cell, and the rest choose between that cell's own outcome and its alias. Each outcome
    gets exactly as many of the 2**32 draws as it has in the `RowSampler`.
    """

    def __init__(self, sampler: RowSampler) -> None:
        counts = np.diff(sampler.edges, prepend=0)
        self._bits = max((counts.shape[1] - 1).bit_length(), 1)
        counts = np.pad(counts, [(0, 0), (0, 2**self._bits - counts.shape[1])])
        own, aliases = _alias_tables(counts, cell_size=2 ** (32 - self._bits))
        # One word holds both. A full cell's count overflows to 0, which is right once the cell is its own alias.
        aliases = np.where(own == 2 ** (32 - self._bits), np.arange(counts.shape[1]), aliases)
        self._cells = (own << self._bits | aliases).astype(np.uint32).ravel()

    def sample(self, row: jax.Array | int, draw: jax.Array) -> jax.Array:
        cell, alias_mask = (draw >> (32 - self._bits)).astype(jnp.int32), np.uint32(2**self._bits - 1)
        word = lookup(self._cells, (row << self._bits) + cell)
        return jnp.where(draw << self._bits < word & ~alias_mask, cell, (word & alias_mask).astype(jnp.int32))


def _alias_tables(counts: np.ndarray, cell_size: int) -> tuple[np.ndarray, np.ndarray]:
    """How many of each cell's draws its own outcome keeps, and which outcome takes the rest. All rows go at once."""
    rows, order, own = np.arange(len(counts)), counts.argsort(1), counts.copy()
    aliases = np.tile(np.arange(counts.shape[1]), (len(counts), 1))
    poorest, richest = np.zeros(len(counts), int), np.full(len(counts), counts.shape[1] - 1)
    for _ in range(counts.shape[1] - 1):
        # The richest outcome fills the poorest cell. Once it is short itself, the next richest fills its cell.
        is_short = own[rows, order[rows, richest]] < cell_size
        cell = order[rows, np.where(is_short, richest, poorest)]
        poorest, richest = poorest + ~is_short, richest - is_short
        giver = order[rows, richest]
        aliases[rows, cell] = giver
        own[rows, giver] -= cell_size - own[rows, cell]
    return own, aliases
