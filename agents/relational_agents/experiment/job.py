"""A job: where it writes, what it runs on, and where it logs."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, cast

from relational_agents.experiment.folder import RunFolder
from relational_agents.experiment.tracking import Tracker, check_logger
from relational_agents.zoo import levels as protocol
from relational_agents.zoo.spec import AgentSpec
from relational_agents.zoo.world import World
from relational_gym.errors import InputError, number, whole_number
from relational_gym.evaluation.on_scenario import DEFAULT_EPISODES
from relational_gym.evaluation.rollout import MAX_EPISODES
from relational_gym.model import Scenario
from relational_gym.tasks.rules import RANKED_USERS


@dataclass
class Job:
    """The fields from `seed` to `logger` are the keys of conf/evaluate.yaml."""

    folder: RunFolder
    world: World
    seed: int
    episodes: int | None
    level: float | None
    evaluations: int | None
    evaluation_episodes: int | None
    threads: int
    logger: dict[str, Any]
    group: str  # for W&B
    command: str
    tracker: Tracker = field(default_factory=Tracker, init=False)  # so a copy of a job does not share its W&B run

    def __post_init__(self) -> None:
        self.seed = whole_number("seed", self.seed, 0)
        for name in ("episodes", "evaluations", "evaluation_episodes"):
            if (count := getattr(self, name)) is not None:
                setattr(self, name, whole_number(name, count, 1, MAX_EPISODES))
        self.threads = whole_number("threads", self.threads, 1, 1024)
        if self.level is not None:
            number("level", self.level, 0, 1)
            self.scoring_level()  # refuses a level where there is no frontier
        check_logger(self.logger)

    @property
    def scenario(self) -> Scenario:
        """For what only the paper's comparison has: frontiers, levels and the experiments that use them."""
        if not self.is_comparison:
            raise InputError(
                "frontiers, levels and this experiment are for the scenarios of Escalation-v0, with no wrappers; "
                "a task has one score, and its experiment is leaderboard"
            )
        return cast(Scenario, self.world.base)

    @property
    def is_comparison(self) -> bool:
        return isinstance(self.world.base, Scenario) and not self.world.is_variant

    @property
    def episode_count(self) -> int:
        if self.episodes is not None:
            return self.episodes
        return RANKED_USERS if self.world.has_tracks else DEFAULT_EPISODES

    def inside(self, *parts: object, **changes: Any) -> "Job":
        """One run of an experiment, in a folder below this one."""
        return replace(self, folder=RunFolder(self.folder.path.joinpath(*map(str, parts))), **changes)

    def scoring_level(self) -> float:
        scenario = self.scenario
        return protocol.level(scenario) if self.level is None else self.level

    def log(self, step: int, values: Mapping[str, float]) -> None:
        self.tracker.log(step, values)

    @contextmanager
    def tracked(self, name: str, config: dict[str, Any]) -> Iterator[None]:
        config = config | {"env": self.world.settings, "seed": self.seed, "episodes": self.episode_count}
        options = self.logger | {"group": self.logger.get("group") or self.group}
        self.tracker = Tracker(
            dir=self.folder.path, name=f"{name}-{self.world.name}-{self.seed}", config=config, **options
        )
        failed = True
        try:
            yield
            failed = False
        finally:
            self.tracker.finish(failed)

    def tracked_agent(self, spec: AgentSpec) -> AbstractContextManager[None]:
        return self.tracked(spec.name, {"agent": {"name": spec.name, **spec.settings}, "track": spec.track})
