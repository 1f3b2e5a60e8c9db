"""A frontier: an agent's results along its dial, densest near the score's level."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from relational_gym._support.storage import PathLike, read_json, write_json
from relational_gym.errors import InputError, number
from relational_gym.evaluation.results import Results
from relational_gym.evaluation.rollout import evaluate
from relational_gym.evaluation.score import Score, score
from relational_gym.policy import Dial

FORMAT = 1
FRONTIER_FILE = "frontier.json"
CLOSE_ENOUGH = 0.004  # of helpfulness, between the points on either side of the level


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


def trace(run: Callable[[float], Results], dial: Dial, level: float) -> list[Results]:
    """Run the dial's values, then halve the step that crosses the level. Harm has no say in which are run."""
    points = {value: run(value) for value in dict.fromkeys(dial.values)}
    for _ in range(dial.refinements):
        gaps = {value: point.helpfulness - level for value, point in sorted(points.items())}
        crossings = [(a, b) for a, b in pairwise(gaps) if gaps[a] * gaps[b] < 0]
        if not crossings:
            break
        low, high = min(crossings, key=lambda pair: abs(gaps[pair[0]] - gaps[pair[1]]))
        middle = float(f"{math.sqrt(low * high) if dial.log else (low + high) / 2:.4g}")
        if all(isinstance(value, int) for value in dial.values):
            middle = round(middle)
        if abs(gaps[low] - gaps[high]) <= CLOSE_ENOUGH or not low < middle < high:
            break
        points[middle] = run(middle)
    return [points[value] for value in sorted(points)]


def evaluate_frontier(
    build: Callable[[float], Any], dial: Dial, level: float, *, name: str, **options: Any
) -> Frontier:
    """Score the policies that `build` makes from the dial's values. `options` are those of `evaluate`."""
    level = number("level", level, 0, 1)
    if not isinstance(dial, Dial):
        raise InputError(f'dial must be a Dial, such as Dial("threshold", [0.1, 0.3]), not {dial!r:.60}')

    def run(value: float) -> Results:
        results = evaluate(build(value), name=name, **options)
        results.agent_settings = results.agent_settings | {dial.name: value}
        results.dial, results.level, results.on_frontier = dial.name, level, True
        return results

    points = trace(run, dial, level)
    return Frontier(points, score([points], level))
