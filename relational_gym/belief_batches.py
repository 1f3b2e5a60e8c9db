"""New batches of beliefs from old ones: a large batch in parts, and draws from many batches."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from relational_gym.belief import Beliefs


def in_parts(beliefs: Beliefs, work: Callable[[Beliefs], np.ndarray], width: int) -> np.ndarray:
    """What `work(beliefs)` would return, (n, K), from parts sized for working arrays of `width` numbers an episode."""

    def on_slots(slots: slice) -> np.ndarray:
        values = beliefs.values[..., slots]
        rows = work(_unpadded(values, beliefs.profiles, beliefs.stage_of))
        return rows.reshape(len(values), values.shape[-1], -1).swapaxes(1, 2)

    return beliefs.by_episode(beliefs.in_blocks(on_slots, width))


class BeliefPool:
    """The beliefs in some batches, kept by profile.

    Attributes:
        profiles: The indices of the profiles that were met.
    """

    def __init__(self, batches: Iterable[Beliefs]) -> None:
        met: dict[int, list[np.ndarray]] = {}
        for beliefs in batches:
            self._stage_of = beliefs.stage_of
            for profile, values in zip(beliefs.profiles, beliefs.values, strict=True):
                met.setdefault(profile, []).append(values)
        self.profiles = np.array(sorted(met))
        self._values = [np.concatenate(met[profile], axis=-1) for profile in self.profiles]

    def draw(self, each: int, rng: np.random.Generator) -> Beliefs:
        """A batch with `each` beliefs of every profile, one profile after another, drawn with replacement."""
        values = np.array([pool[..., rng.integers(pool.shape[-1], size=each)] for pool in self._values])
        return _unpadded(values, self.profiles, self._stage_of)


def gather(turns: Sequence[Beliefs]) -> Beliefs:
    """One batch from those of the same episodes at several turns. Its rows are the first turn's, and so on."""
    first = turns[0]
    n, length = len(first.slots), first.episodes.shape[1]
    groups, slots = np.divmod(first.slots, length)
    return first._replace(
        values=np.concatenate([beliefs.values for beliefs in turns], axis=-1),
        episodes=np.hstack([first.episodes + turn * n for turn in range(len(turns))]),
        slots=np.concatenate([(groups * len(turns) + turn) * length + slots for turn in range(len(turns))]),
    )


def select(beliefs: Beliefs, episodes: np.ndarray) -> Beliefs:
    """The batch of the listed episodes, in that order. One may be listed several times."""
    groups, slots = np.divmod(beliefs.slots[episodes], beliefs.episodes.shape[1])
    present, group_of, counts = np.unique(groups, return_inverse=True, return_counts=True)
    members = np.array([np.resize(np.flatnonzero(groups == group), counts.max()) for group in present])
    values = np.array([beliefs.values[group][..., slots[row]] for group, row in zip(present, members, strict=True)])
    new_slots = group_of * counts.max()
    for row, count in zip(members, counts, strict=True):
        new_slots[row[:count]] += np.arange(count)
    return Beliefs(values, beliefs.profiles[present], members, new_slots, beliefs.stage_of)


def _unpadded(values: np.ndarray, profiles: np.ndarray, stage_of: np.ndarray) -> Beliefs:
    """From (G, M, H, L) values, with an episode for each slot."""
    slots = np.arange(len(values) * values.shape[-1])
    return Beliefs(values, profiles, slots.reshape(len(values), -1), slots, stage_of)
