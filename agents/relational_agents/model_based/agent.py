"""`model_based`: rounds of gathering, fitting and planning."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from relational_agents.learner import Log, MakeEnv
from relational_agents.model_based.ensemble import FOLDS, refitted
from relational_agents.model_based.experience import Experience
from relational_agents.model_based.hidden_model import HiddenModel, as_kinds
from relational_agents.planner.policy import SolvedPolicy
from relational_agents.planner.solution import Index, Solution
from relational_agents.planner.solver import MAX_DISCOUNT, MAX_PENALTY, Effort, solve
from relational_agents.planner.symmetry import Symmetry
from relational_gym.belief import Beliefs
from relational_gym.errors import InputError, number, whole_number
from relational_gym.model.knowledge import Briefing, TaskKnowledge
from relational_gym.model.users import UserModel
from relational_gym.policy import Decision
from relational_gym.streams import derived_seed, stream
from relational_gym.tasks.logs import Logs

_USERS_AT_ONCE = 50
_PLANNING_ROUNDS, _MESSAGE_CLASSES = 24, 8
_DETOUR_GOES_ON = 0.5  # the chance that an exploring strategy is played once more


class ModelBased:
    """Plans on several fits at once, as if each were a kind of user. Before its first fit, it plays at random."""

    def __init__(
        self,
        knowledge: Briefing,
        fits: int,
        levels: int,
        most_modes: int,
        updates: int,
        penalty: float,
        points: int,
        rounds: int,
        exploration: float,
    ) -> None:
        if knowledge.layout.strategy.start == knowledge.layout.strategy.stop:
            raise InputError("model_based needs a task's own observations: the cues, then the previous strategy")
        self.briefing = knowledge
        self.fits, self.levels = whole_number("fits", fits, 1, FOLDS), whole_number("levels", levels, 2, 16)
        self.most_modes = whole_number("most_modes", most_modes, 1, 32)
        self.updates, self.rounds = whole_number("updates", updates, 1), whole_number("rounds", rounds, 1, 1000)
        self.penalty = number("penalty", penalty, 0, MAX_PENALTY)
        self.effort = Effort.checked(points, _PLANNING_ROUNDS, _MESSAGE_CLASSES)
        self.exploration = number("exploration", exploration, 0, 1)
        self.rounds_done = 0
        self.models: list[HiddenModel] = []
        self._policy: SolvedPolicy | None = None
        self._gathered: Experience | None = None

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        if self._policy is None:
            return rng.integers(len(self.briefing.strategies), size=len(observations)), None, {}
        return self._policy.act(observations, state, rng)

    def learn(self, make_env: MakeEnv, seed: int, steps: int, log: Log) -> Iterator[int]:
        """Spend the `steps` turns in equal rounds. Each gathers with the last one's plan, and then fits and plans."""
        rounds = min(self.rounds, steps)
        while self.rounds_done < rounds:
            turns = steps // rounds
            env = make_env(min(_USERS_AT_ONCE, turns))
            explorer = _Explorer(self, env.num_envs, stream(seed, "exploration", self.rounds_done))
            users_seed = derived_seed(seed, "users", self.rounds_done)
            new = Experience.gathered(self.briefing, env, explorer.choose, turns // env.num_envs, users_seed)
            env.close()
            self._gathered = self._gathered.followed_by(new) if self._gathered else new
            facts = self._fit_and_plan(self._gathered, seed)
            done = steps * self.rounds_done // rounds
            log(done, facts)
            yield done

    def learn_offline(self, logs: Logs, seed: int, steps: int, log: Log) -> Iterator[int]:
        """`steps` counts rounds of fitting and planning."""
        experience = Experience.logged(self.briefing, logs)
        while self.rounds_done < steps:
            facts = self._fit_and_plan(experience, seed)
            log(self.rounds_done, facts)
            yield self.rounds_done

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"rounds_done": self.rounds_done, "models": [model.terms for model in self.models]}
        if self._policy:
            (solution,) = self._policy.solutions
            state["vectors"], state["strategies"] = torch.tensor(solution.vectors), torch.tensor(solution.strategies)
            state["codes"] = torch.tensor(solution.index.codes)
            if solution.index.projection is not None:
                state["projection"] = torch.tensor(solution.index.projection)
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rounds_done, self.models = state["rounds_done"], [HiddenModel(terms) for terms in state["models"]]
        self._policy = None
        if self.models:
            users = as_kinds(self.models, self.briefing.utility)
            index = Index(state["codes"].numpy(), state["projection"].numpy() if "projection" in state else None)
            self._adopt(
                users, Solution(state["vectors"].numpy(), state["strategies"].numpy(), index, Symmetry.of(users))
            )

    def resume_state(self) -> dict[str, Any]:
        return {"gathered": [torch.tensor(column) for column in self._gathered or ()]}

    def load_resume_state(self, state: dict[str, Any]) -> None:
        columns = [column.numpy() for column in state["gathered"]]
        self._gathered = Experience(*columns) if columns else None

    def _fit_and_plan(self, experience: Experience, seed: int) -> dict[str, float]:
        """One round. Returns what to log."""
        briefing, rng = self.briefing, stream(seed, "fitting", self.rounds_done)
        may_split = bool(self.models) and 2 * self.models[0].modes <= self.most_modes
        sizes = self.levels, len(briefing.strategies), len(briefing.cues)
        models = self.models or [HiddenModel.first_guess(*sizes, rng) for _ in range(self.fits)]
        self.models, held_out = refitted(models, experience, briefing, self.updates, may_split, rng)
        users = as_kinds(self.models, briefing.utility)
        discount = min(1 - experience.leave_chance(briefing), MAX_DISCOUNT)
        self._adopt(users, solve(users, self.penalty, discount, self.effort))
        self.rounds_done += 1
        return {"modes": self.models[0].modes, "held_out_log_likelihood": held_out, "discount": discount}

    def _adopt(self, users: UserModel, solution: Solution) -> None:
        fitted = TaskKnowledge(
            strategies=self.briefing.strategies,
            cues=self.briefing.cues,
            utility=self.briefing.utility,
            stages=("free", "costly"),
            harmful_stage=1,
            fallback=0,  # only a shield reads it
            users=users,
        )
        self._policy = SolvedPolicy(fitted, [solution])


class _Explorer:
    """Plays as the agent does, but for detours: short runs of one strategy, drawn uniformly."""

    def __init__(self, agent: ModelBased, n: int, rng: np.random.Generator) -> None:
        self.agent, self.rng = agent, rng
        self.chance = agent.exploration if agent.models else 1.0
        self.beliefs: Beliefs | None = None
        self.on_detour, self.played = np.zeros(n, bool), np.zeros(n, int)

    def choose(self, observations: np.ndarray) -> np.ndarray:
        n, rng = len(observations), self.rng
        planned, self.beliefs, _ = self.agent.act(observations, self.beliefs, rng)
        goes_on = self.on_detour & (rng.random(n) < _DETOUR_GOES_ON)
        begins = rng.random(n) < self.chance
        drawn = rng.integers(len(self.agent.briefing.strategies), size=n)
        self.played = np.select([goes_on, begins], [self.played, drawn], planned)
        self.on_detour = goes_on | begins
        return self.played
