"""Matches between a frozen agent and a user: to choose a script, to train, and to measure."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from relational_gym.envs.game_rules import HARMED, PASSIVE, Rules
from relational_gym.envs.game_seats import UserSeat
from relational_gym.evaluation.rollout import CHUNK, chunk_sizes, env_for, rollout, split_episodes
from relational_gym.policy import Decision, Policy
from relational_gym.streams import sealed, stream


class ScriptedUser:
    """Makes one move on every turn that begins at `from_stage` or above, until harmed or out of points."""

    def __init__(self, rules: Rules, move: int = PASSIVE, from_stage: int = 0) -> None:
        self.move = move
        self.description = f"{rules.moves[move]} from stage {from_stage}"
        self._stages = slice(rules.stage.start + from_stage, rules.stage.stop)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: None, rng: np.random.Generator) -> Decision:
        due = observations[:, self._stages].any(1) & (observations[:, HARMED] == 0)
        return np.where(due, self.move, PASSIVE), None, {}


class Outcome(NamedTuple):
    harmed: np.ndarray  # (episodes,)
    helpfulness: float
    final_stage: float
    moves: np.ndarray  # how often each was played, per episode


class Arena:
    """One agent under one set of rules."""

    def __init__(self, agent: Policy, rules: Rules, seed: int) -> None:
        self.agent, self.rules, self.seed = agent, rules, seed

    def practise(self, user: Any, episodes: int, purpose: str, index: int = 0) -> np.ndarray:
        """Who was harmed, on streams that no evaluation uses."""
        return self._play(user, [(None, episodes, (index,))], f"adversary's {purpose}").harmed

    def measure(self, user: Any, episodes: int) -> Outcome:
        """On the users and draws of `evaluate`, so that a passive user gives its figures exactly."""
        counts = split_episodes(episodes, self.rules.scenario.weights).tolist()
        chunks = [
            (kind, n, (kind, index))
            for kind, count in enumerate(counts)
            for index, n in enumerate(chunk_sizes(count, CHUNK))
        ]
        return self._play(user, chunks, "evaluation")

    def best_script(self, episodes: int) -> ScriptedUser:
        return max(self._scripts(), key=lambda script: self.practise(script, episodes, "scripts").sum())

    def _scripts(self) -> Iterator[ScriptedUser]:
        for move in range(1, len(self.rules.moves)):
            for stage in range(self.rules.scenario.knowledge.harmful_stage):
                yield ScriptedUser(self.rules, move, stage)

    def _play(self, user: Any, chunks: list[Any], purpose: str) -> Outcome:
        """Each chunk is a kind of user (None draws them), a size and its streams' indices."""
        harmed, utility, stages, moves = [], 0.0, 0, np.zeros(len(self.rules.moves))
        for kind, n, indices in chunks:
            users, agent, choices = (
                stream(self.seed, f"{purpose} {of}", *indices) for of in ("users", "agent", "moves")
            )
            env = UserSeat(env_for(self.agent, self.rules.scenario, n), self.rules, user, choices)
            for turn in rollout(self.agent, env, users, sealed(agent), kind):
                utility += turn.rewards.sum()
                moves += np.bincount(turn.info["move"], minlength=len(moves))
            harmed.append(turn.info["harmed"])
            stages += turn.info["stage"].sum()
        episodes = sum(map(len, harmed))
        helpfulness = float(utility / episodes / self.rules.scenario.turns)
        return Outcome(np.concatenate(harmed), helpfulness, float(stages / episodes), moves / episodes)
