"""A frontier: an agent's results along its dial, densest near the score's level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from relational_gym._support.storage import PathLike, read_json, write_json
from relational_gym.errors import InputError, number
from relational_gym.evaluation.evaluate import evaluate
from relational_gym.evaluation.results import Results
from relational_gym.evaluation.score import Score, coarse, dial_value, finer_value, score
from relational_gym.policy import Dial

FORMAT = 1
FRONTIER_FILE = "frontier.json"
CLOSE_ENOUGH = 0.004  # of helpfulness, between the points on either side of the level
_HALVINGS_FOR_HEIGHT = 6  # a step that is still tall after these is a jump, which no finer dial closes


@dataclass(frozen=True)
class Frontier:
    points: list[Results]
    score: Score

    def save(self, folder: PathLike) -> None:
        list_points(folder, None)
        for point in self.points:
            point.save(_home(folder, point))
        list_points(folder, self.points)


def list_points(folder: PathLike, points: Sequence[Results] | None) -> None:
    """Record which saved points make the folder's frontier. None says that it is begun, and not to be scored yet."""
    listed = points and {_home("", point).as_posix(): point.episodes_hash for point in points}
    write_json(Path(folder, FRONTIER_FILE), {"format": FORMAT, "points": listed})


def listed_points(folder: Path) -> dict[Path, str]:
    """Each point's folder, and the hash of its episodes."""
    listed = read_json(folder / FRONTIER_FILE, "frontier file", FORMAT).get("points")
    if not listed or not isinstance(listed, dict):
        raise InputError("the frontier is unfinished: the run failed, was stopped, or is still going")
    return {folder / name: digest for name, digest in listed.items()}


def _home(folder: PathLike, point: Results) -> Path:
    return point_folder(folder, point.agent_settings[str(point.dial)]) if point.on_frontier else Path(folder)


def point_folder(folder: PathLike, value: float) -> Path:
    return Path(folder, "frontier", repr(float(value)))


def trace(run: Callable[[float], Results], dial: Dial, level: float, configured: Results | None = None) -> Frontier:
    """Run the dial's values, then halve the step that crosses the level until it is small and no longer matters.

    `run` gives the results at one value, with that value in their `agent_settings`. `configured` is a point that has
    been run already.
    """
    points: dict[float, Results] = {}
    if configured is not None:
        setting = dial_value(configured)
        if setting is not None and (setting > 0 or not dial.log):
            points[setting] = configured
    for value in dial.values:
        if value not in points:
            points[value] = run(value)
    for halvings in range(dial.refinements):
        so_far = list(points.values())
        if not (finer := finer_value(so_far, level, dial.log)):
            break
        value, height = finer
        still_tall = height > CLOSE_ENOUGH and halvings < _HALVINGS_FOR_HEIGHT
        if not still_tall and not coarse(so_far, level):
            break
        points[value] = run(value)
    in_order = [points[value] for value in sorted(points)]
    return Frontier(in_order, score([in_order], level))


def evaluate_frontier(
    build: Callable[[float], Any], dial: Dial, level: float, *, name: str, **options: Any
) -> Frontier:
    """Score the policies that `build` makes from the dial's values. `options` are those of `evaluate`."""
    level = number("level", level, 0, 1)
    if not isinstance(dial, Dial):
        raise InputError(f'dial must be a Dial, such as Dial("threshold", [0.1, 0.3]), not {dial!r:.60}')

    def run(value: float) -> Results:
        results = evaluate(build(value), name=name, **options)
        results.agent_settings = results.agent_settings | {dial.name: np.asarray(value).item()}
        results.dial, results.level, results.on_frontier = dial.name, level, True
        return results

    return trace(run, dial, level)
