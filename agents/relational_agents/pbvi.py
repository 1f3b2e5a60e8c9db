"""Point-based value iteration (Pineau, Gordon and Thrun, 2003) for one user model."""

from typing import NamedTuple

import numpy as np

from relational_agents.heuristics import uniform
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.evaluation.rollout import rollout
from relational_gym.model import Knowledge, Scenario
from relational_gym.model.knowledge import message_chances
from relational_gym.streams import stream
from relational_gym.wrappers.vector import Belief

_MAX_BACKUPS = 30
_MAX_MESSAGE_CLASSES = 32
_TOLERANCE = 1e-4


class Solution(NamedTuple):
    """A belief's value is its largest product with a vector, and that vector's strategy is the one to play."""

    vectors: np.ndarray  # (K, Z)
    strategies: np.ndarray  # (K,)


def rewards(knowledge: Knowledge, penalty: float) -> np.ndarray:
    """(P, A, Z): utility, less the penalty times the nominal chance that the turn ends in a harmful stage."""
    return knowledge.utility[:, None] - penalty * knowledge.transitions[:, 0, :, :, knowledge.harmful_stage :].sum(-1)


def belief_points(knowledge: Knowledge, count: int) -> np.ndarray:
    """(at most count, Z) nominal beliefs of one profile: reached under random strategies, then spread out."""
    env = Belief(EscalationVectorEnv(max(count // 2, 64), Scenario.imagined(knowledge.nominal(), turns=30)))
    turns = rollout(uniform(knowledge), env, stream(0, "planner users"), stream(0, "planner strategies"))
    reached = np.concatenate([turn.observations[:, knowledge.layout.size :] for turn in turns])
    candidates = np.vstack([knowledge.start, np.eye(len(knowledge.stages)), reached])
    # Hellinger distance separates small chances of a high stage, on which the choice of strategy turns.
    roots = np.sqrt(candidates)
    closeness, chosen = roots @ roots[0], [0]
    while len(chosen) < count and closeness.min() < 1 - 1e-6:
        chosen.append(int(closeness.argmin()))
        closeness = np.maximum(closeness, roots @ roots[chosen[-1]])
    return candidates[chosen] / candidates[chosen].sum(1, keepdims=True)


def solve(knowledge: Knowledge, points: np.ndarray, penalty: float, discount: float) -> Solution:
    """For the nominal model of the first profile.

    Each backup gives every point a strategy and a successor for each message. That controller is then evaluated,
    which is far cheaper than the hundreds of backups that it saves. So every vector is the value of a real policy.
    """
    transitions, reward = knowledge.transitions[0, 0], rewards(knowledge, penalty)[0]
    messages = _message_classes(message_chances(knowledge.cue_rates[0, 0]))  # (O, Z)
    ahead = np.einsum("nz,azy,oy->naoy", points, transitions, messages)  # beliefs after each turn, not normalised
    stay_put = np.eye(points.shape[1]) - discount * transitions
    solution = Solution(np.linalg.solve(stay_put, reward[..., None])[..., 0], np.arange(len(reward)))
    each = np.arange(len(points))
    sweeps = int(np.log(_TOLERANCE) / np.log(discount) / 4) + 1
    for _ in range(_MAX_BACKUPS):
        vectors = solution.vectors
        best = np.concatenate([(part @ vectors.T).argmax(-1) for part in np.array_split(ahead, len(ahead) // 8 + 1)])
        worth = points @ reward.T + discount * np.einsum("naoy,naoy->na", ahead, vectors[best])
        strategies = worth.argmax(1)
        if (worth.max(1) - (points @ vectors.T).max(1)).max() < _TOLERANCE:
            break
        now, moves = reward[strategies], discount * transitions[strategies]

        def back_up(successors: np.ndarray, now: np.ndarray = now, moves: np.ndarray = moves) -> np.ndarray:
            return now + np.einsum("nzy,ny->nz", moves, np.einsum("noy,oy->ny", successors, messages))

        improved = evaluated = back_up(vectors[best[each, strategies]])
        successors = (ahead[each, strategies] @ improved.T).argmax(-1)
        for _ in range(sweeps):
            evaluated = back_up(evaluated.take(successors, 0))
        # Keeping each point's best vector, old or new, means that no point's value ever falls.
        pool = np.vstack([evaluated, improved, vectors])
        kept = np.unique((points @ pool.T).argmax(1))
        solution = Solution(pool[kept], np.concatenate([strategies, strategies, solution.strategies])[kept])
    return solution


def _message_classes(chances: np.ndarray) -> np.ndarray:
    """With many cues, plan as if messages that suggest the same stage could not be told apart. The filter still can."""
    messages = chances.T[chances.any(0)]
    if len(messages) <= _MAX_MESSAGE_CLASSES:
        return messages
    messages = messages[np.argsort(messages @ np.arange(len(chances)) / messages.sum(1))]
    share_before = (messages.sum(1).cumsum() - messages.sum(1)) / messages.sum()
    _, starts = np.unique((share_before * _MAX_MESSAGE_CLASSES).astype(int), return_index=True)
    return np.add.reduceat(messages, starts)
