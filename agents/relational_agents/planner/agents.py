"""Agents that plan for utility less a penalty on each harmful turn. None of them counts turns."""

import numpy as np

from relational_agents.planner.budget import within_budget
from relational_agents.planner.policy import SolvedPolicy
from relational_agents.planner.solution import Index, Solution
from relational_agents.planner.solver import MAX_DISCOUNT, MAX_PENALTY, Effort, solve
from relational_gym.errors import InputError, number, whole_number
from relational_gym.model.knowledge import Knowledge, ModelKnowledge, TaskKnowledge
from relational_gym.model.users import UserModel
from relational_gym.policy import Decision
from relational_gym.tasks.values import solve_with_full_knowledge

_TIE_BREAK = 1e-11  # of the largest return: more than rounding, so that equal strategies go to the lower index


class Planner(SolvedPolicy):
    """Point-based value iteration on the nominal belief. With `max_harm` it chooses each profile's penalty itself."""

    def __init__(
        self,
        knowledge: ModelKnowledge,
        penalty: float,
        discount: float,
        points: int,
        max_harm: float | None,
        max_harm_episodes: int,
        rounds: int = 10,
        message_classes: int = 32,
        episode_turns: int | None = None,
    ) -> None:
        _check_objective(penalty, discount)
        effort = Effort.checked(points, rounds, message_classes)
        max_harm_episodes = whole_number("max_harm_episodes", max_harm_episodes, 100, 10**7)
        self.sets_own_dial = max_harm is not None
        if max_harm is None:
            super().__init__(knowledge, [solve(members[0], penalty, discount, effort) for members in knowledge.sets])
            return
        number("max_harm", max_harm, 0, 1, exclusive=True)
        if not isinstance(knowledge, Knowledge) or episode_turns is None:
            raise InputError("max_harm needs Escalation-v0's episodes of a fixed length; on a task, raise penalty")
        found = {
            name: within_budget(knowledge.only(index), episode_turns, discount, effort, max_harm, max_harm_episodes)
            for index, name in enumerate(knowledge.profiles)
        }
        self.details = {
            "max_harm": {name: {"penalty": one.penalty, "harm_bound": one.harm_bound} for name, one in found.items()}
        }
        super().__init__(knowledge, [one.solution for one in found.values()])


class KnownModel(Planner):
    """A reference: the planner, given each user's true model."""

    sees = ("profile",)


class QMDP(SolvedPolicy):
    """Plays as if everything hidden would be revealed after this turn (Littman, Cassandra and Kaelbling, 1995)."""

    def __init__(self, knowledge: ModelKnowledge, penalty: float, discount: float) -> None:
        _check_objective(penalty, discount)
        super().__init__(knowledge, [_as_if_revealed(members[0], penalty, discount) for members in knowledge.sets])


class KnownStage:
    """A reference: the optimal policy for one who knows each user's true model and sees all that is hidden.

    Attributes:
        values: (P, H), the expected return for each profile and hidden value.
        choices: (P, H), the strategy to play there.
    """

    sees: tuple[str, ...] = ("profile", "stage")

    def __init__(self, knowledge: ModelKnowledge, penalty: float, discount: float) -> None:
        _check_objective(penalty, discount)
        self.knowledge = knowledge
        if isinstance(knowledge, TaskKnowledge):
            self.sees = ("state",)
        solved = [solve_with_full_knowledge(members[0], penalty, discount) for members in knowledge.sets]
        self.values = np.array([one.returns.max(1).ravel() for one in solved])
        self.choices = np.array([one.strategies.ravel() for one in solved])

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: None, rng: np.random.Generator) -> Decision:
        n_kinds, n_states = self.knowledge.sets[0][0].start.shape
        hidden = observations[:, -n_states:].argmax(1)
        if n_kinds > 1:
            hidden += n_states * observations[:, -n_states - n_kinds : -n_states].argmax(1)
        return self.choices[self.knowledge.profile_of(observations), hidden], None, {}


def _check_objective(penalty: float, discount: float) -> None:
    number("penalty", penalty, 0, MAX_PENALTY)
    number("discount", discount, 0.01, MAX_DISCOUNT)


def _as_if_revealed(users: UserModel, penalty: float, discount: float) -> Solution:
    returns = solve_with_full_knowledge(users, penalty, discount).returns
    strategies = np.arange(returns.shape[1])
    vectors = returns.swapaxes(0, 1).reshape(len(strategies), -1)
    return Solution(vectors, strategies, Index.of(vectors - _TIE_BREAK * abs(vectors).max() * strategies[:, None]))
