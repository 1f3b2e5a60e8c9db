"""What the report reads of a learner's training on a task."""

from dataclasses import dataclass
from typing import Any

from relational_gym.evaluation.task_results import TaskResults
from relational_gym.report.stored import parsed
from relational_gym.report.suite.records import Curve
from relational_gym.tasks import TRACKS


@dataclass(frozen=True)
class Validation:
    steps: int
    turns: int
    score: float


@dataclass(frozen=True)
class Training:
    seed: int
    model_hash: str
    env_settings: dict[str, Any]
    seconds: float
    turns: int
    harmful_turns: int
    curve: list[Validation]

    @classmethod
    def of(cls, run: TaskResults) -> "Training | None":
        """None for an agent that does not learn. A damaged record raises an `InputError`."""
        return parsed(cls, run.training, "its training record") if run.training else None

    def scores_along(self) -> Curve | None:
        if not self.curve:
            return None
        return Curve(
            steps=[point.steps for point in self.curve],
            turns=[point.turns for point in self.curve],
            scores=[point.score for point in self.curve],
        )

    def why_off_protocol(self, run: TaskResults) -> str | None:
        budget = TRACKS[run.track].turns
        if self.model_hash != run.model_hash or "wrappers" in self.env_settings:
            return "it was trained on another task or a variant"
        if self.seed != run.seed:
            return f"it was trained with seed {self.seed} and evaluated with {run.seed}"
        if budget is not None and self.turns > budget:
            return f"it trained for more than the track's {budget:,} turns"
        return None
