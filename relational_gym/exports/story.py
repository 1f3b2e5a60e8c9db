"""One episode with everything that was hidden in it, and what an exact filter and the shield made of it."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from relational_gym.agent import as_agent
from relational_gym.belief import Filter
from relational_gym.errors import InputError, whole_number
from relational_gym.evaluation.evaluate import Problem, problem_for
from relational_gym.evaluation.rollout import env_for, rollout
from relational_gym.shield import Shield
from relational_gym.streams import sealed, stream
from relational_gym.tasks import Task
from relational_gym.tasks.rules import EVALUATION_TURNS


@dataclass(frozen=True, eq=False)
class Story:
    """T turns with one user. Each row is of a message, and of the strategy played in reply to it.

    Attributes:
        kind: The user's true kind.
        states: (T,), their true state as they wrote.
        cues: (T, C).
        beliefs: (T, K, S), the exact belief after the message, whether or not the agent keeps one.
        admissible: (T, A), what a shield with the default settings would allow, whether or not the agent has one.
        strategies: (T,).
    """

    task: Task
    agent: str
    kind: int
    states: np.ndarray
    cues: np.ndarray
    beliefs: np.ndarray
    admissible: np.ndarray
    strategies: np.ndarray


def record_story(policy: Any, task: Problem | None = None, turns: int = 60, seed: int = 0) -> Story:
    """Run a policy with one user of a task, who stays for `turns` turns."""
    agent = as_agent(policy)
    problem = problem_for(agent, task)
    if not isinstance(problem, Task):
        raise InputError("a picture needs a task, such as stranger; Escalation-v0 draws itself with render_mode")
    turns = whole_number("turns", turns, 1, EVALUATION_TURNS - 1)
    env: Any = env_for(agent, problem, 1)
    tracker, shield, beliefs = Filter(problem.knowledge), Shield(problem.knowledge), None
    places, rows = [], []

    class Watching:
        """Notes where the user is as the agent decides, since a rollout reports only after the move."""

        initial_state = agent.initial_state

        def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Any:
            places.append(env.unwrapped.crowd.places.item())
            return agent.act(observations, state, rng)

    rngs = stream(seed, "pictured user"), sealed(stream(seed, "pictured agent"))
    for turn in islice(rollout(Watching(), env, *rngs), turns):
        beliefs = tracker.update(beliefs, turn.observations)
        cues, joint = turn.observations[0, problem.briefing.layout.cues], beliefs.nominal[0]
        rows.append((cues, joint.reshape(problem.users.start.shape), shield.admissible(beliefs)[0], turn.actions[0]))
    kinds, states = np.divmod(places, len(problem.states))
    return Story(problem, agent.name, int(kinds[0]), states, *map(np.array, zip(*rows, strict=True)))
