"""The `counter` agent."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import VectorEnv

from relational_agents.counter.fitting import Critic, counts_in, log_chances, natural_step
from relational_agents.counter.rule import Rule
from relational_agents.learner import Log, MakeEnv
from relational_agents.rounds import Round, Sizes, play_round
from relational_gym.errors import number, whole_number
from relational_gym.model.knowledge import Briefing
from relational_gym.policy import Decision
from relational_gym.streams import derived_seed, stream

MAX_NUM_ENVS = 2**16
MAX_ROUND_TURNS = 2**16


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
        number("tilt", self.tilt)
        self.steps, self._critic = 0, Critic(self.discount, self.trace)
        self._begin(Sizes.of(self.knowledge))

    @property
    def details(self) -> dict[str, object]:
        """The rule as it is played."""
        rule = self.rule
        return {
            "weights": rule.weights.tolist(),
            "opening": rule.opening,
            "leak": rule.leak,
            "thresholds": self._thresholds.tolist(),
            "strategies": self._strategies.tolist(),
        }

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: np.ndarray | None, rng: np.random.Generator) -> Decision:
        """The state is the (n,) counts."""
        before = np.zeros(len(observations)) if state is None else state
        counts = self.rule.counted(before, self._sizes.shown(observations), state is None)
        return self._strategies[(counts > self._thresholds[:, None]).sum(0)], counts, {}

    def learn(self, make_env: MakeEnv, seed: int, steps: int, log: Log) -> Iterator[int]:
        """One step of the gradient for each round. It stops short of `steps` by less than a turn in each slot."""
        env = make_env(max(1, min(self.num_envs, steps)))
        if not self.steps:
            self._begin(Sizes.of(self.knowledge, env))
        while turns := min(self.round_turns, (steps - self.steps) // env.num_envs):
            before = self.steps / steps
            played = self._play(env, turns, seed)
            self.steps += int(played.real.sum())
            sharpening = self.sharpness ** ((self.steps / steps) ** 3 - before**3)
            self._adopt(self._improved(played, 1 - before).sharpened(sharpening))
            log(self.steps, played.curves | {"train/leak": self.rule.leak})
            yield self.steps

    def state_dict(self) -> dict[str, Any]:
        equations = self._critic.equations
        return {
            "sizes": list(astuple(self._sizes)),
            "parameters": self.rule.parameters.tolist(),
            "critic": None if equations is None else equations.tolist(),
            "steps": self.steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self._sizes = state["steps"], Sizes(*state["sizes"])
        self._adopt(Rule(np.array(state["parameters"]), self._sizes.actions))
        self._critic = replace(self._critic, equations=None if state["critic"] is None else np.array(state["critic"]))

    def _begin(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._adopt(Rule.untrained(sizes.features, len(self.knowledge.cues), sizes.actions))

    def _adopt(self, rule: Rule) -> None:
        self.rule, utility = rule, self.knowledge.utility
        self._thresholds, self._strategies = rule.bands(self.tilt * utility if len(utility) == rule.n_actions else 0)

    def _play(self, env: VectorEnv, turns: int, seed: int) -> Round:
        rng, counts = stream(seed, "counter's choices", self.steps), np.zeros(env.num_envs)

        def choose(features: np.ndarray, starts: np.ndarray) -> np.ndarray:
            counts[:] = self.rule.counted(counts, features, starts)
            lines = self.rule.lines(counts)
            return (lines + rng.gumbel(size=lines.shape)).argmax(0)

        return play_round(env, self._sizes, choose, turns, derived_seed(seed, "counter's users", self.steps))

    def _improved(self, played: Round, remaining: float) -> Rule:
        counts, real = counts_in(self.rule, played), played.real.ravel()
        rewards = played.rewards - self.penalty * played.costs
        stops = played.terminated & self.is_variant
        self._critic, advantages = self._critic.judge(played, counts, rewards, stops)
        chosen, gradients = log_chances(self.rule, played, counts)
        advantages = advantages.ravel() - self.entropy * remaining**2 * chosen
        step = natural_step(gradients[:, real], advantages[real], self.divergence * remaining**2, self.damping)
        return replace(self.rule, parameters=self.rule.parameters + step)
