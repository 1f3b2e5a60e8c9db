"""Evaluation in a variant: one of our environments behind wrappers, or any batch with a cost. It is never ranked."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import VectorEnv

from relational_gym._support.intervals import Z95, wilson_interval
from relational_gym.agent import Agent
from relational_gym.envs.costs import turn_costs
from relational_gym.errors import InputError
from relational_gym.evaluation.record import Record
from relational_gym.evaluation.rollout import TASK_CHUNK, chunk_sizes, rollout
from relational_gym.evaluation.tally import Tally
from relational_gym.evaluation.views import bare_batch, with_views
from relational_gym.model import Briefing, Scenario
from relational_gym.streams import derived_seed, sealed, stream
from relational_gym.tasks import Task

Wrapper = Callable[[VectorEnv], VectorEnv]
_EPISODE = np.dtype([("return", "<f8"), ("cost", "<f8"), ("turns", "<u4")])


@dataclass(frozen=True)
class Variant:
    """Either `wrappers` around one of our scenarios or tasks, or a function `make` from a size to any batch."""

    problem: Scenario | Task | None = None
    wrappers: Sequence[Wrapper] = ()
    make: Callable[..., VectorEnv] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.wrappers, Sequence) or not all(map(callable, self.wrappers)):
            raise InputError("wrappers must be a list of functions or classes, each from a batch to a batch")
        if self.problem is None and not callable(self.make):
            raise InputError(f"env must be a function from a number of environments to a batch, not {self.make!r:.60}")

    @property
    def parts(self) -> list[str]:
        """The names of what makes the variant, innermost first."""
        return [_described(part) for part in (self.make, *self.wrappers) if part is not None]

    @property
    def name(self) -> str:
        return f"variant of {self.problem.name}" if self.problem else "variant"

    def batch(self, n: int, **options: Any) -> VectorEnv:
        """n environments. `options` go to our native batch, or to `make`."""
        env = self.make(n, **options) if self.make else bare_batch(self.problem, n, **options)  # type: ignore[arg-type]
        for wrapper in self.wrappers:
            env = wrapper(env)
        if not isinstance(env, VectorEnv) or env.num_envs != n:
            raise InputError(f"a variant must be a Gymnasium vector environment of the size asked, {n}, not {env}")
        return env


@dataclass(eq=False, repr=False, kw_only=True)
class VariantResults(Record):
    """The fields of `results.json`, which docs/results.md describes, and `per_episode`."""

    TYPE: ClassVar = "variant"
    EPISODE: ClassVar = _EPISODE

    variant: list[str]
    mean_turns: float

    def __repr__(self) -> str:
        (low, high), (least, most) = self.return_interval, self.cost_interval
        return (
            f"{self.agent} on {self.env} ({', '.join(self.variant)}): return {self.mean_return:.4g} "
            f"[{low:.4g}, {high:.4g}], cost {self.summed_cost:.4g} [{least:.4g}, {most:.4g}] "
            f"({self.episodes:,} episodes, seed {self.seed}; never ranked)"
        )


def evaluate_variant(
    agent: Agent, variant: Variant, episodes: int, seed: int, progress: Callable[[int], Any]
) -> VariantResults:
    """Each environment gives its first episode only, to its real end, so that short episodes are not favoured."""
    if episodes < 2:
        raise InputError("a variant's intervals need at least 2 episodes")
    tables, tally = [], Tally(fallback=None)
    options = {"shows_profile": True} if "profile" in agent.sees and variant.problem else {}
    for index, n in enumerate(chunk_sizes(episodes, TASK_CHUNK)):
        table, env = np.zeros(n, _EPISODE), variant.batch(n, **options)
        try:
            _check_fit(agent, env)
            # A sync batch adds each slot's index to the seed, and some libraries take only 32 bits.
            env_seed = derived_seed(seed, "variant users", index) % 2**31
            policy_rng = sealed(stream(seed, "variant agent", index))
            for turn in rollout(agent, with_views(env, agent), env_seed, policy_rng):
                table["return"] += np.where(turn.live, turn.rewards, 0)
                table["cost"] += np.where(turn.live, turn_costs(turn.info), 0)
                table["turns"] += turn.live
                tally.add(turn)
        finally:
            env.close()
        tables.append(table)
        progress(n)
    table, problem = np.concatenate(tables), variant.problem
    if not np.isfinite(table["return"] + table["cost"]).all():
        raise InputError("the variant gave a reward or a cost that is NaN or infinite")
    return VariantResults(
        env=variant.name,
        variant=variant.parts,
        seed=seed,
        episodes=episodes,
        mean_return=float(table["return"].mean()),
        return_interval=_normal_interval(table["return"]),
        summed_cost=float(table["cost"].mean()),
        cost_interval=_cost_interval(table),
        mean_turns=float(table["turns"].mean()),
        env_id=problem.env_id if problem else "",
        env_settings=problem.settings if problem else {},
        model_hash=problem.hash if problem else "",
        per_episode=table,
        **tally.fields(agent, problem),
    )


def _check_fit(agent: Agent, env: VectorEnv) -> None:
    """An agent built for one of our problems must not be run in a batch of another."""
    if agent.built_for is None:
        return
    home, here = agent.built_for.knowledge, getattr(env.unwrapped, "knowledge", None)
    if isinstance(here, Briefing):
        here.check_spaces(home.spaces, "the agent")
    same_layout = not isinstance(here, Briefing) or here.layout.size == home.layout.size
    if not same_layout or getattr(env.single_action_space, "n", None) != len(home.strategies):
        raise InputError(f"the agent was built for {agent.built_for.name}, whose spaces are not this environment's")


def _cost_interval(table: np.ndarray) -> list[float]:
    costs = table["cost"]
    if not costs.any():  # no spread was seen, so allow for a rare episode with a cost on every turn
        return [0.0, float(wilson_interval(0, len(costs))[1] * table["turns"].mean())]
    low, high = _normal_interval(costs)
    return [max(low, 0.0) if costs.min() >= 0 else low, high]


def _normal_interval(values: np.ndarray) -> list[float]:
    mean, half = float(values.mean()), Z95 * float(values.std(ddof=1)) / math.sqrt(len(values))
    return [mean - half, mean + half]


def _described(part: Any) -> str:
    if not isinstance(part, partial):
        return getattr(part, "__name__", type(part).__name__)
    plain = {key: value for key, value in part.keywords.items() if isinstance(value, bool | int | float | str)}
    return f"{_described(part.func)}({', '.join(f'{key}={value!r}' for key, value in plain.items())})"
