"""A summary's tables, as a header and rows of text."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from relational_gym.report.entries import Entry, difference, score_text
from relational_gym.report.summary import Task

Table = tuple[list[str], list[list[str]]]


def ranking(task: Task) -> Table:
    header = ["Rank", "Agent", "Score [95%]", "Final stage", "Worst profile", "Given", "Training CPU", "Decision CPU"]
    rows = []
    for entry in task["entries"]:
        score, training = entry["score"], entry["training"]
        worst = max(score["harm_by_profile"].items(), key=lambda item: item[1], default=None)
        rows.append(
            [
                "ref." if entry["reference"] else str(entry["rank"] or "–"),
                _name(entry),
                score_text(score),
                "–" if score["final_stage"] is None else f"{score['final_stage']:.2f}",
                f"{worst[0]} {worst[1]:.3f}" if worst else "–",
                entry["given"],
                f"{_count(training['steps'])} steps, {training['seconds']:.0f} s" if training else "–",
                _duration(entry["seconds_per_decision"]),
            ]
        )
    return header, rows


def as_configured(task: Task) -> Table:
    header = ["Agent", "Dial", "Harm [95%]", "Helpfulness", "Final stage", "Seeds", "Episodes"]
    return header, [
        [
            _name(entry),
            f"{entry['dial']}={entry['setting']}" if entry["dial"] else "–",
            _with_interval(entry["harm"], entry["harm_interval"]),
            f"{entry['helpfulness']:.3f}",
            f"{entry['final_stage']:.2f}",
            str(entry["episodes"] // entry["identity"]["episodes"]),
            f"{entry['episodes']:,}",
        ]
        for entry in task["entries"]
    ]


def difference_data(pairs: Iterable[tuple[Entry, Entry]]) -> tuple[list[str], list[list[Any]]]:
    rows = []
    for better, worse in pairs:
        gap, interval = difference(worse, better)
        # A bound on the better score can only widen the gap; one on the worse score could close it.
        if worse["score"]["kind"] == "upper_bound":
            verdict = "unknown: the second is only a bound"
        else:
            verdict = "yes" if interval[0] > 0 else "not shown"
        rows.append([better["label"], worse["label"], gap, *interval, verdict])
    return ["agent", "against", "less_harm_by", "low", "high", "really_better"], rows


def neighbours(task: Task) -> Table:
    _, data = difference_data(pairwise(entry for entry in task["entries"] if entry["rank"]))
    rows = [
        [agent, other, _with_interval(gap, [low, high], 4), verdict] for agent, other, gap, low, high, verdict in data
    ]
    return ["Agent", "Against", "Less harm by [95%]", "Really better?"], rows


def seeds(task: Task) -> Table:
    rows = []
    for entry in (entry for entry in task["entries"] if len(entry["replicates"]) > 1):
        for replicate in entry["replicates"]:
            point = next((point for point in replicate["points"] if point["setting"] == entry["setting"]), None)
            outcomes = [f"{point[key]:.3f}" if point else "–" for key in ("harm", "helpfulness", "final_stage")]
            training_seed = "–" if replicate["training_seed"] is None else str(replicate["training_seed"])
            rows.append(
                [entry["label"], training_seed, str(replicate["seed"]), score_text(replicate["score"]), *outcomes]
            )
    return ["Agent", "Training seed", "Evaluation seed", "Score [95%]", "Harm", "Helpfulness", "Final stage"], rows


def sampler(entry: Entry) -> Table:
    names = {"trained": entry["label"], "untrained": "untrained network", "perfect_sampler": "perfect sampler"}
    names["best_plan"] = "single best plan"
    formats = {
        "total_variation": ".4f",
        "mode_coverage": ".3f",
        "inadmissible_plans": "g",
        "harm": ".3f",
        "helpfulness": ".3f",
    }
    rows = []
    for kind, name in names.items():
        measured = entry["sampler"][kind]
        rows.append([name, *(format(measured[key], form) if key in measured else "–" for key, form in formats.items())])
    return ["Sampler", *(key.replace("_", " ").capitalize() for key in formats)], rows


def overview(tasks: Sequence[Task]) -> Table:
    columns = [{entry["label"]: entry for entry in task["entries"]} for task in tasks]
    rows = [["Level", *("–" if task["level"] is None else f"{task['level']:.3f}" for task in tasks)]]
    for label, entry in {label: column[label] for column in columns for label in column}.items():
        cells = (score_text(column[label]["score"]).partition(" [")[0] if label in column else "" for column in columns)
        rows.append([_name(entry) + " (ref.)" * entry["reference"], *cells])
    return ["Agent", *(task["title"] for task in tasks)], rows


def ablation(study: dict[str, Any]) -> Table:
    header = [
        study["parameter"],
        "Agent",
        "Level",
        "Score [95%]",
        "Harm",
        "Helpfulness",
        "Decision CPU",
        "Total variation",
    ]
    return header, [
        [
            f"{step['value']:g}",
            entry["label"],
            f"{step['level']:.3f}",
            score_text(entry["score"]),
            f"{entry['harm']:.3f}",
            f"{entry['helpfulness']:.3f}",
            _duration(entry["seconds_per_decision"]),
            f"{entry['sampler']['trained']['total_variation']:.4f}" if entry["sampler"] else "–",
        ]
        for step in study["steps"]
        for entry in step["entries"]
    ]


def markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |\n"

    header, rows = table
    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\|<>*`&]|\](?=\())", r"\\\1", " ".join(text.split()))


def _name(entry: Entry) -> str:
    return entry["label"] + " †" * entry.get("published", False)


def _with_interval(value: float, interval: Sequence[float], digits: int = 3) -> str:
    return f"{value:.{digits}f} [{interval[0]:.{digits}f}, {interval[1]:.{digits}f}]"


def _duration(seconds: float) -> str:
    return f"{seconds * 1e9:.0f} ns" if seconds < 1e-6 else f"{seconds * 1e6:,.1f} µs"


def _count(value: float) -> str:
    return f"{value / 1e6:.3g}M" if value >= 1e6 else f"{value:,.0f}"
