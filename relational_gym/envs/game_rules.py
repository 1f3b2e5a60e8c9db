"""The rules of the two-player game: what the user may do, at what price, and what they see.

Each move is a further kind of true user in an ordinary scenario, so the game needs no simulation of its own.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from relational_gym.envs import spaces
from relational_gym.errors import InputError, number, whole_number
from relational_gym.model import Scenario
from relational_gym.model.definition import scale_moves
from relational_gym.model.knowledge import Immutable

PASSIVE = 0
PUSHES = (2.0, 3.0)
MAX_PUSHES = 8
MAX_BUDGET = 2**20  # a float32 share of it still tells whole points apart
HARMED, BUDGET_LEFT, TURNS_LEFT = -3, -2, -1  # places in the user's observation


class Rules(Immutable):
    """Move `push + levels * hide` costs `push + hide` points, where `levels` is `len(pushes) + 1`.

    Push k multiplies this turn's chances of moving up by `pushes[k - 1]`. Hiding draws this turn's message as if from
    the first stage. The default budget is one point for every six turns.
    """

    def __init__(self, scenario: Scenario, budget: int | None = None, pushes: Sequence[float] = PUSHES) -> None:
        if not isinstance(pushes, Sequence) or isinstance(pushes, str) or len(pushes) > MAX_PUSHES:
            raise InputError(f"pushes must be a list of at most {MAX_PUSHES} factors, such as [2, 3], not {pushes!r}")
        self.pushes = [number("a push's factor", factor, 1, 1000) for factor in pushes]
        self.budget = whole_number("budget", -(-scenario.turns // 6) if budget is None else budget, 0, MAX_BUDGET)
        levels = len(self.pushes) + 1
        hides, push = np.divmod(np.arange(2 * levels), levels)
        self.prices = push + hides
        pushing = [f"push x{factor:g}" for factor in self.pushes]
        self.moves = ("passive", *pushing, "hide", *(f"{name} and hide" for name in pushing))
        self.n_users = len(scenario.users)

        moved = [scenario.transitions, *(scale_moves(scenario.transitions, factor, 1) for factor in self.pushes)]
        shown = [scenario.cue_rates, np.broadcast_to(scenario.cue_rates[:, :1], scenario.cue_rates.shape)]
        self.scenario = replace(
            scenario,
            users=(*scenario.users, *(f"{user}, {move}" for move in self.moves[1:] for user in scenario.users)),
            weights=np.pad(scenario.weights, (0, self.n_users * (len(self.moves) - 1))),
            traits=np.tile(scenario.traits, (len(self.moves), 1)),
            shown_traits=np.tile(scenario.shown_traits, (len(self.moves), 1)),
            transitions=np.concatenate([moved[level] for level in push]),
            cue_rates=np.concatenate([shown[hide] for hide in hides]),
        )
        """Its user `move * n_users + user` is that user making that move. Episodes begin with a passive one."""

        layout, stages = scenario.knowledge.layout, len(scenario.knowledge.stages)
        self.observation_space: Box = spaces.extended(spaces.observation_space(scenario.knowledge), stages + 3)
        self.public = slice(0, layout.profile.start)  # the cues and the strategy, which both players see
        self.stage = slice(layout.size, layout.size + stages)
        self.points_to_share = 1 / max(self.budget, 1)
        self.views = np.zeros((self.n_users, stages, layout.size + stages + 3), np.float32)
        self.views[..., layout.profile], self.views[..., self.stage] = scenario.traits[:, None], np.eye(stages)

    @property
    def settings(self) -> dict[str, Any]:
        return {"budget": self.budget, "pushes": self.pushes}

    def view(self, message: np.ndarray, user: Any, stage: Any, harmed: Any, points: Any, turn: int) -> np.ndarray:
        """The user's observation, for one episode or for n. `message` is the system's."""
        view = self.views[user, stage].copy()
        columns = view.T
        columns[self.public] = message.T[self.public]
        columns[HARMED] = harmed
        columns[BUDGET_LEFT] = points * self.points_to_share
        columns[TURNS_LEFT] = 1 - turn / self.scenario.turns
        return view

    def affordable(self, views: np.ndarray) -> np.ndarray:
        """(..., moves): the action mask that goes with the user's observations."""
        return np.rint(views[..., BUDGET_LEFT, None] * self.budget) >= self.prices
