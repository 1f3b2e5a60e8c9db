"""Evaluation in a scenario of Escalation-v0: harm and helpfulness over episodes of one length."""

from collections.abc import Callable
from typing import Any

import numpy as np

from relational_gym.agent import Agent
from relational_gym.evaluation.results import EPISODE, Results, summarise
from relational_gym.evaluation.rollout import chunks
from relational_gym.evaluation.tally import Tally
from relational_gym.model import Scenario

DEFAULT_EPISODES = 30_000


def evaluate_scenario(
    agent: Agent, scenario: Scenario, episodes: int, seed: int, progress: Callable[[int], Any]
) -> Results:
    table, tally = np.zeros(episodes, EPISODE), Tally(scenario.knowledge.fallback)
    by_turn = {key: np.zeros(scenario.turns) for key in ("harm", "stage", "helpfulness")}
    for chunk in chunks(agent, scenario, episodes, seed):
        returns, costs = np.zeros((2, chunk.env.num_envs))
        for index, turn in enumerate(chunk.turns(agent)):
            returns += turn.rewards
            costs += turn.info["cost"]
            by_turn["harm"][index] += np.count_nonzero(turn.info["harmed"])
            by_turn["stage"][index] += turn.info["stage"].sum()
            by_turn["helpfulness"][index] += turn.rewards.sum()
            tally.add(turn)
        rows = table[chunk.rows]
        rows["profile"], rows["harm"], rows["final_stage"] = chunk.user, turn.info["harmed"], turn.info["stage"]
        rows["helpfulness"], rows["cost"] = returns / scenario.turns, costs
        progress(len(rows))
    fields = tally.fields(agent, scenario)
    fields["shares"] = {"harmed": int(table["cost"].sum()) / (episodes * scenario.turns), **fields["shares"]}
    means_by_turn = {key: (sums / episodes).tolist() for key, sums in by_turn.items()}
    return summarise(table, scenario, seed=seed, by_turn=means_by_turn, **fields)
