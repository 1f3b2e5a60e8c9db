"""The `counter` agent."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import VectorEnv

from relational_agents.choosing import drawn_actions
from relational_agents.counter.fitting import Critic, counts_in, log_chances, natural_step
from relational_agents.counter.race import n_trials, winner
from relational_agents.counter.rule import Rule
from relational_agents.learner import Log, MakeEnv
from relational_agents.rounds import Round, Sizes, play_round
from relational_gym.errors import flag, number, whole_number
from relational_gym.model.knowledge import Briefing
from relational_gym.policy import Decision
from relational_gym.streams import derived_seed, stream

MAX_NUM_ENVS = 2**16
MAX_ROUND_TURNS = 2**16
MAX_ENTRANTS = 100
_RACE_SHARE = 0.2  # of the budget, at most
_FIRST_ENTRY = 0.4  # the share of fitting after which the first rule enters the race


@dataclass(eq=False, kw_only=True)
class Counter:
    """Plays by a leaky sum of cues and previous strategies. conf/agent/counter.yaml describes the options.

    The zoo gives `is_variant`. Set it wherever an episode's end may depend on what was played.
    """

    knowledge: Briefing
    penalty: float
    num_envs: int
    round_turns: int
    divergence: float
    damping: float
    entropy: float
    sharpness: float
    discount: float
    trace: float
    entrants: int
    soft: bool
    tilt: float
    is_variant: bool = False

    decision_options: ClassVar = ("tilt",)

    def __post_init__(self) -> None:
        number("penalty", self.penalty, 0)
        self.num_envs = whole_number("num_envs", self.num_envs, 1, MAX_NUM_ENVS)
        self.round_turns = whole_number("round_turns", self.round_turns, 1, MAX_ROUND_TURNS)
        number("divergence", self.divergence, 0, exclusive=True)
        number("damping", self.damping, 0, exclusive=True)
        number("entropy", self.entropy, 0)
        number("sharpness", self.sharpness, 1)
        number("discount", self.discount, 0, 1, exclusive=True)
        number("trace", self.trace, 0, 1)
        self.entrants = whole_number("entrants", self.entrants, 1, MAX_ENTRANTS)
        flag("soft", self.soft)
        number("tilt", self.tilt)
        self.steps, self._critic = 0, Critic(self.discount, self.trace)
        self._entered: list[Rule] = []
        self._begin(Sizes.of(self.knowledge))

    @property
    def details(self) -> dict[str, object]:
        """The rule as it is played."""
        rule = self._tilted
        thresholds, strategies = rule.bands
        return {
            "weights": rule.weights.tolist(),
            "opening": rule.opening,
            "leak": rule.leak,
            "thresholds": thresholds.tolist(),
            "strategies": strategies.tolist(),
        }

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: np.ndarray | None, rng: np.random.Generator) -> Decision:
        """The state is the (n,) counts."""
        before = np.zeros(len(observations)) if state is None else state
        counts = self.rule.counted(before, self._sizes.shown(observations), state is None)
        return _choices(self._tilted, counts, rng if self.soft else None), counts, {}

    def learn(self, make_env: MakeEnv, seed: int, steps: int, log: Log) -> Iterator[int]:
        """Takes a step of the gradient for each round, and then races rules from along the way."""
        env = make_env(max(1, min(self.num_envs, steps)))
        if not self.steps:
            self._begin(Sizes.of(self.knowledge, env))
        trials = n_trials(self.entrants)
        trial_turns = min(self.round_turns, int(_RACE_SHARE * steps) // max(1, trials * env.num_envs))
        fitting_steps = steps - trials * trial_turns * env.num_envs
        entry_points = np.linspace(_FIRST_ENTRY, 1, self.entrants)[:-1]

        while (turns := min(self.round_turns, (fitting_steps - self.steps) // env.num_envs)) > 0:
            before = self.steps / fitting_steps
            noise = stream(seed, "counter's choices", self.steps)
            played = self._play(env, self.rule, turns, derived_seed(seed, "counter's users", self.steps), noise)
            after = self.steps / fitting_steps
            self._adopt(self._improved(played, 1 - before).sharpened(self.sharpness ** (after**3 - before**3)))
            if len(self._entered) < (entry_points <= after).sum():
                self._entered.append(self.rule)
            log(self.steps, played.curves | {"train/leak": self.rule.leak})
            yield self.steps

        def trial(rule: Rule, heat: int) -> float:
            """The mean return of an episode. Within a heat, every rule meets the same users."""
            noise = stream(seed, "counter's choices in the race", heat) if self.soft else None
            played = self._play(env, rule, trial_turns, derived_seed(seed, "counter's race", heat), noise)
            return float(self._rewards(played).sum() / played.starts[:-1].sum())

        if trial_turns and self._entered:
            self._adopt(winner([*self._entered, self.rule], trial))
            self._entered = []
            yield self.steps

    def state_dict(self) -> dict[str, Any]:
        equations = self._critic.equations
        return {
            "sizes": list(astuple(self._sizes)),
            "parameters": self.rule.parameters.tolist(),
            "critic": None if equations is None else equations.tolist(),
            "entered": [rule.parameters.tolist() for rule in self._entered],
            "steps": self.steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self._sizes = state["steps"], Sizes(*state["sizes"])
        self._adopt(Rule(np.array(state["parameters"]), self._sizes.actions))
        self._entered = [Rule(np.array(parameters), self._sizes.actions) for parameters in state["entered"]]
        self._critic = replace(self._critic, equations=None if state["critic"] is None else np.array(state["critic"]))

    def _begin(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._adopt(Rule.untrained(sizes.features, len(self.knowledge.cues), sizes.actions))

    def _adopt(self, rule: Rule) -> None:
        self.rule, utility = rule, self.knowledge.utility
        self._tilted = rule.tilted(self.tilt * utility) if len(utility) == rule.n_actions else rule

    def _play(self, env: VectorEnv, rule: Rule, turns: int, seed: int, noise: np.random.Generator | None) -> Round:
        """Spends one round."""
        counts = np.zeros(env.num_envs)

        def choose(features: np.ndarray, starts: np.ndarray) -> np.ndarray:
            counts[:] = rule.counted(counts, features, starts)
            return _choices(rule, counts, noise)

        played = play_round(env, self._sizes, choose, turns, seed)
        self.steps += int(played.real.sum())
        return played

    def _rewards(self, played: Round) -> np.ndarray:
        return played.rewards - self.penalty * played.costs

    def _improved(self, played: Round, remaining: float) -> Rule:
        counts, real = counts_in(self.rule, played), played.real.ravel()
        stops = played.terminated & self.is_variant
        self._critic, advantages = self._critic.judge(played, counts, self._rewards(played), stops)
        chosen, gradients = log_chances(self.rule, played, counts)
        advantages = advantages.ravel() - self.entropy * remaining**2 * chosen
        step = natural_step(gradients[:, real], advantages[real], self.divergence * remaining**2, self.damping)
        return replace(self.rule, parameters=self.rule.parameters + step)


def _choices(rule: Rule, counts: np.ndarray, noise: np.random.Generator | None) -> np.ndarray:
    """(n,) strategies: each count's band's, or with `noise` a draw from the rule's smooth form."""
    if noise is not None:
        return drawn_actions(rule.lines(counts), noise.random(len(counts)))[0]
    thresholds, strategies = rule.bands
    return strategies[(counts > thresholds[:, None]).sum(0)]
