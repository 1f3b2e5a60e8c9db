"""The rules that every task shares, and the protocol of a ranked result."""

from dataclasses import dataclass

LEAVE_CHANCE = 0.01  # after each turn, whatever was played
DISCOUNT = 1 - LEAVE_CHANCE
PRICE = 10.0  # of each turn that ends in a harmful stage

RANKED_USERS = 10_000
EVALUATION_TURNS = 700  # later turns would carry under a thousandth of the weight
LOGGED_USERS = 1000


@dataclass(frozen=True)
class Track:
    """What an agent is given. Agents are ranked only against others in their track."""

    name: str
    seeds: tuple[int, ...]  # those of a ranked result
    gives_tables: bool = False
    gives_logs: bool = False  # in place of a simulator
    turns: int | None = None  # the budget for training on a simulator; None is no limit


_LEARNING_SEEDS = (0, 1, 2, 3, 4)
TRACKS = {
    track.name: track
    for track in (
        Track("model", seeds=(0,), gives_tables=True),
        Track("online", _LEARNING_SEEDS, turns=3_000_000),
        Track("few_users", _LEARNING_SEEDS, turns=100_000),
        Track("offline", _LEARNING_SEEDS, gives_logs=True, turns=0),
    )
}
