"""Runs any learner, with checkpoints, resumption and a learning curve."""

import copy
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from relational_agents.learner import Log
from relational_agents.zoo.checkpoint import CHECKPOINT_FILE, Checkpoint
from relational_agents.zoo.fingerprint import fingerprint
from relational_agents.zoo.metering import Meter, metered
from relational_agents.zoo.same_run import refuse_another_run
from relational_agents.zoo.spec import AgentSpec
from relational_agents.zoo.targets import targets_in
from relational_agents.zoo.training_files import TrainingFiles
from relational_agents.zoo.world import Place, World, as_world
from relational_gym._support.commandline import progress_bar
from relational_gym._support.storage import PathLike
from relational_gym.agent import as_agent
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.errors import InputError, whole_number
from relational_gym.model import Scenario
from relational_gym.streams import derived_seed
from relational_gym.tasks import TRACKS, Task
from relational_gym.tasks.logs import offline_logs


@dataclass(frozen=True)
class _Validation:
    """How a learning curve is measured."""

    points: int
    episodes: int
    measures: tuple[str, ...]
    earliest: float = 0  # no point is taken before this share of the steps


_ON_SCENARIOS = _Validation(20, 1500, ("harm", "helpfulness", "final_stage", "summed_cost"))
# A task's user stays for 700 turns, so its curves take few users and few points.
_ON_TASKS = _Validation(8, 250, ("score", "value", "helpfulness", "harmful_turns", "harm"), earliest=1 / 64)
_ON_VARIANTS = _Validation(8, 250, ("mean_return", "summed_cost"), earliest=1 / 64)


@dataclass
class _Progress:
    steps: int = 0
    seconds: float = 0.0  # of CPU time, without validation
    curve: list[dict[str, Any]] = field(default_factory=list)


def train(
    spec: AgentSpec,
    place: Place,
    seed: int = 0,
    folder: PathLike | None = None,
    log: Log = lambda step, values: None,
    evaluations: int | None = None,
    evaluation_episodes: int | None = None,
) -> Checkpoint:
    """Train to the spec's `steps`, going on from the checkpoint in `folder` if there is one.

    The learner is saved, and a copy of it is evaluated on `evaluation_episodes` validation users, `evaluations` times
    along the way and more often at first. On a task, `spec` must be on a track: see `AgentSpec.on_track`.
    """
    if not spec.learns:
        raise InputError(f"agent {spec.name} has nothing to train; evaluate it directly")
    world, seed = as_world(place), whole_number("seed", seed, 0)
    usual = _ON_VARIANTS if world.is_variant else _ON_TASKS if world.has_tracks else _ON_SCENARIOS
    validation = _Validation(
        whole_number("evaluations", usual.points if evaluations is None else evaluations, 1),
        whole_number("evaluation_episodes", usual.episodes if evaluation_episodes is None else evaluation_episodes, 1),
        usual.measures,
        usual.earliest,
    )
    earlier = None if folder is None else earlier_training(spec, world, seed, folder)
    if earlier and earlier.training["finished"]:
        return earlier
    # Seeded, so that a learner that takes its first weights from torch's own generator is reproducible too.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(derived_seed(seed, "first weights"))
        files = None if folder is None else TrainingFiles(Path(folder), earlier)
        return _Training(spec, world, seed, validation, log, files, earlier).run()


def earlier_training(spec: AgentSpec, place: Place, seed: int, folder: PathLike) -> Checkpoint | None:
    """The checkpoint that this same training left in `folder`, if any. Another run's, or other code's, is refused."""
    path = Path(folder, CHECKPOINT_FILE)
    if not path.exists():
        return None
    earlier = Checkpoint.load(path)
    free = spec.traits.decision_options
    fixed = {key: spec.settings.get(key) for key in spec.settings | earlier.settings if key not in free}
    refuse_another_run(path, {"agent": earlier.agent, **earlier.settings}, {"agent": spec.name, **fixed})
    refuse_another_run(path, earlier.training, _origin(spec, as_world(place), seed))
    return earlier


def _origin(spec: AgentSpec, world: World, seed: int) -> dict[str, Any]:
    return {
        "seed": seed,
        "track": spec.track,
        "env_settings": world.settings,
        "model_hash": world.hash,
        "code_hash": fingerprint([__name__, *targets_in(spec.settings), *world.targets]),
    }


class _Training:
    def __init__(
        self,
        spec: AgentSpec,
        world: World,
        seed: int,
        validation: _Validation,
        log: Log,
        files: TrainingFiles | None,
        earlier: Checkpoint | None,
    ) -> None:
        self.spec, self.world, self.seed, self.validation = spec, world, seed, validation
        self.files, self.outer_log = files, log
        self.origin = _origin(spec, world, seed) | {"meets_true_user": spec.traits.meets_true_user}
        self.meter = Meter(TRACKS[spec.track] if spec.track else None)
        self.is_metered = world.has_tracks or world.is_variant
        self.progress = _Progress()
        learner: Any = earlier.restore(spec, world) if earlier else spec.build(world)
        self.learner = learner
        if earlier and files:
            # What was done after the checkpoint is lost to the learner, so it is not counted either.
            done = earlier.training
            self.progress = _Progress(done["steps"], done["seconds"], done["curve"])
            self.meter.turns, self.meter.harmful_turns = done.get("turns", 0), done.get("harmful_turns", 0)
            if spec.traits.has_resume_state:
                self.learner.load_resume_state(files.resume_state(done["steps"]))

    def run(self) -> Checkpoint:
        progress, total = self.progress, self.spec.settings["steps"]
        with progress_bar(f"training {self.spec.name}", total, initial=progress.steps) as bar:
            started = time.process_time()
            for steps in self._updates():
                progress.seconds += time.process_time() - started
                due = self._is_due(steps, total)
                bar.update(steps - progress.steps)
                progress.steps = int(steps)
                if due and steps < total:
                    self._snapshot(finished=False)
                started = time.process_time()
            progress.seconds += time.process_time() - started
        return self._snapshot(finished=True)

    def _updates(self) -> Iterator[int]:
        base, track = self.world.base, self.meter.track
        arguments = derived_seed(self.seed, "training"), self.spec.settings["steps"], self._log
        if track and track.gives_logs:
            assert isinstance(base, Task)
            return self.learner.learn_offline(offline_logs(base, self.seed), *arguments)
        if self.is_metered:
            return self.learner.learn(metered(self.world, self.meter, self.seed), *arguments)
        assert isinstance(base, Scenario)
        users = base if self.spec.traits.meets_true_user else Scenario.imagined(base.knowledge, base.turns)
        return self.learner.learn(partial(EscalationVectorEnv, scenario=users), *arguments)

    def _is_due(self, steps: int, total: int) -> bool:
        points, curve = self.validation.points, self.progress.curve
        if steps * points // max(total, 1) > self.progress.steps * points // max(total, 1):
            return True
        # Also at each doubling of the steps, since most learning may be over by the first regular evaluation.
        doubled = not curve or steps >= 2 * curve[-1]["steps"]
        return points > 1 and doubled and steps >= self.validation.earliest * total

    def _log(self, step: int, values: Any) -> None:
        if self.files:
            self.files.log(step, values)
        self.outer_log(step, values)

    def _snapshot(self, finished: bool) -> Checkpoint:
        spec, progress = self.spec, self.progress
        spaces = spec.knowledge_in(self.world).spaces
        state = copy.deepcopy(self.learner.state_dict())
        measured = self._validated(Checkpoint(spec.name, spec.settings, spaces, {}, copy.deepcopy(state)))
        point = {"steps": progress.steps, "seconds": progress.seconds, **measured}
        counts = {}
        if self.is_metered:
            point["turns"] = self.meter.turns
            counts = {"turns": self.meter.turns, "harmful_turns": self.meter.harmful_turns}
        progress.curve = [*(earlier for earlier in progress.curve if earlier["steps"] != progress.steps), point]
        self._log(progress.steps, {f"validation/{key}": value for key, value in measured.items()})

        training = {**asdict(progress), **counts, **self.origin, "finished": finished}
        checkpoint = Checkpoint(spec.name, spec.settings, spaces, training, state)
        if self.files is None:
            return checkpoint
        needs_resume_state = spec.traits.has_resume_state and not finished
        return self.files.save(checkpoint, self.learner.resume_state() if needs_resume_state else None)

    def _validated(self, checkpoint: Checkpoint) -> dict[str, float]:
        """A copy acts, so that the learner never sees a validation user."""
        with torch.random.fork_rng(devices=[]):
            agent = as_agent(checkpoint.restore(self.spec, self.world))
            seed = derived_seed(self.seed, "validation")
            results = self.world.evaluate(agent, self.validation.episodes, seed)
        return {key: float(getattr(results, key)) for key in self.validation.measures}
