"""A job: where it writes, what it runs on, and where it logs."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from relational_agents.experiment.folder import RunFolder
from relational_agents.experiment.tracking import Tracker, check_logger
from relational_agents.zoo import levels as protocol
from relational_agents.zoo.spec import AgentSpec
from relational_gym.errors import number, whole_number
from relational_gym.evaluation.rollout import MAX_EPISODES
from relational_gym.model import Scenario


@dataclass
class Job:
    """The fields from `seed` to `logger` are the keys of conf/evaluate.yaml."""

    folder: RunFolder
    scenario: Scenario
    seed: int
    episodes: int
    level: float | None
    evaluations: int
    evaluation_episodes: int
    threads: int
    logger: dict[str, Any]
    group: str  # for W&B
    command: str
    tracker: Tracker = field(default_factory=Tracker, init=False)  # so a copy of a job does not share its W&B run

    def __post_init__(self) -> None:
        self.seed = whole_number("seed", self.seed, 0)
        self.episodes = whole_number("episodes", self.episodes, 1, MAX_EPISODES)
        self.evaluations = whole_number("evaluations", self.evaluations, 1)
        self.evaluation_episodes = whole_number("evaluation_episodes", self.evaluation_episodes, 1, MAX_EPISODES)
        self.threads = whole_number("threads", self.threads, 1, 1024)
        if self.level is not None:
            number("level", self.level, 0, 1)
        check_logger(self.logger)

    def inside(self, *parts: object, **changes: Any) -> "Job":
        """One run of an experiment, in a folder below this one."""
        return replace(self, folder=RunFolder(self.folder.path.joinpath(*map(str, parts))), **changes)

    def scoring_level(self) -> float:
        return protocol.level(self.scenario) if self.level is None else self.level

    def log(self, step: int, values: Mapping[str, float]) -> None:
        self.tracker.log(step, values)

    @contextmanager
    def tracked(self, name: str, config: dict[str, Any]) -> Iterator[None]:
        config = config | {"env": self.scenario.settings, "seed": self.seed, "episodes": self.episodes}
        options = self.logger | {"group": self.logger.get("group") or self.group}
        self.tracker = Tracker(
            dir=self.folder.path, name=f"{name}-{self.scenario.name}-{self.seed}", config=config, **options
        )
        failed = True
        try:
            yield
            failed = False
        finally:
            self.tracker.finish(failed)

    def tracked_agent(self, spec: AgentSpec) -> AbstractContextManager[None]:
        return self.tracked(spec.name, {"agent": {"name": spec.name, **spec.settings}})
