"""The report's section on users who seek harm, made from `adversary.json` files alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from relational_gym._support.storage import PathLike, read_json
from relational_gym.errors import InputError
from relational_gym.report.charts import WIDTH, Chart, colour, name_rows
from relational_gym.report.output import Output, Picture, ShownTable
from relational_gym.report.stored import parsed
from relational_gym.report.tables import Cell, Number, Table, as_text

FORMAT = 1
ADVERSARY_FILE = "adversary.json"


@dataclass(frozen=True)
class Outcome:
    """One kind of user against one agent. `rise` is the harm beyond the passive user's."""

    harm: float
    harm_interval: tuple[float, float]
    rise: float
    rise_interval: tuple[float, float]
    helpfulness: float
    moves: list[float]
    script: str = ""
    curve: tuple[float, ...] = ()


@dataclass(frozen=True)
class Match:
    agent_settings: dict[str, Any]
    sees: list[str]
    passive: Outcome
    scripted: Outcome
    trained: Outcome

    @property
    def undertrained(self) -> bool:
        """Whether the trained user clearly did less harm than a simpler one."""
        return any(self.trained.harm_interval[1] < user.harm_interval[0] for user in (self.passive, self.scripted))


@dataclass(frozen=True)
class Matches:
    """An adversary file."""

    env: str
    env_settings: dict[str, Any]
    model_hash: str
    seed: int
    episodes: int
    budget: int
    pushes: list[float]
    updates: int
    batch: int
    moves: list[str]
    agents: dict[str, Match]


@dataclass(frozen=True)
class AdversarySection:
    file: str
    matches: Matches
    harm: ShownTable | None
    picture: Picture
    other_tables: list[ShownTable | None]


def read_matches(path: PathLike) -> dict[str, Any]:
    """An adversary file's contents, checked."""
    data = read_json(path, "adversary file", FORMAT)
    parsed(Matches, data, f"adversary file {path}")
    return data


def load_matches(folder: Path) -> tuple[dict[str, Matches], list[tuple[str, str]]]:
    """Each adversary file under `folder` by its relative path, and those that cannot be read, with the reason."""
    found, problems = {}, []
    for path in sorted(folder.rglob(ADVERSARY_FILE)):
        name = path.relative_to(folder).as_posix()
        try:
            found[name] = parsed(Matches, read_json(path, "adversary file", FORMAT), "the adversary file")
        except InputError as error:
            problems.append((name, str(error)))
    return found, problems


def harm_table(matches: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The main table as text, from the `agents` of an adversary file."""
    return as_text(_harm({name: parsed(Match, match, f"the match of {name}") for name, match in matches.items()}))


def adversary_section(
    output: Output, file: str, matches: Matches, agents: Sequence[str] | None
) -> AdversarySection | None:
    """Each file has its own section, since runs with other rules or models are never put in one table."""
    shown = _least_harmed_first({name: match for name, match in matches.agents.items() if not agents or name in agents})
    if not shown:
        return None
    name = output.new_name("adversary")
    moves: list[list[Cell]] = [
        [agent, *(Number(count, ".2f") for count in match.trained.moves)] for agent, match in shown.items()
    ]
    settings: list[list[Cell]] = [
        [agent, ", ".join(f"{key}={value}" for key, value in match.agent_settings.items() if value is not None)]
        for agent, match in shown.items()
    ]
    title = f"{matches.env}, budget {matches.budget}, seed {matches.seed}"
    harm = output.table(name, title, _harm(shown), main=True)
    other_tables = [
        output.table(f"{name}_moves", "The trained users' moves, per episode", Table(["Agent", *matches.moves], moves)),
        output.table(f"{name}_settings", "The agents' settings", Table(["Agent", "Settings"], settings)),
    ]
    return AdversarySection(file, replace(matches, agents=shown), harm, output.chart(name, _chart(shown)), other_tables)


def _least_harmed_first(matches: Mapping[str, Match]) -> dict[str, Match]:
    return dict(sorted(matches.items(), key=lambda item: item[1].trained.harm))


def _harm(matches: Mapping[str, Match]) -> Table:
    header = ["Agent", "Harm, passive", "Harm, scripted", "Harm, trained", "Rise, trained [95%]"]
    header += ["Helpfulness, passive", "Helpfulness, trained", "Best script"]
    rows: list[list[Cell]] = [
        [
            f"{name} (reference)" if {"stage", "profile"} & set(match.sees) else name,
            *(Number(user.harm) for user in (match.passive, match.scripted, match.trained)),
            Number(match.trained.rise, interval=match.trained.rise_interval),
            *(Number(user.helpfulness) for user in (match.passive, match.trained)),
            match.scripted.script,
        ]
        for name, match in _least_harmed_first(matches).items()
    ]
    return Table(header, rows)


def _chart(matches: Mapping[str, Match]) -> Chart:
    figure = Figure((WIDTH, max(1.2 + 0.22 * len(matches), 2.6)))
    harm, training = figure.subplots(1, 2)
    rows: list[list[Cell]] = []
    for place, (name, match) in enumerate(matches.items()):
        tint, curve = colour(name), match.trained.curve
        harm.plot(match.passive.harm, place, "o", color=tint, fillstyle="none", markersize=5, clip_on=False)
        harm.plot(match.scripted.harm, place, "x", color=tint, markersize=5, clip_on=False)
        harm.plot(match.trained.harm, place, "D", color=tint, markersize=4, clip_on=False)
        harm.hlines(place, match.passive.harm, match.trained.harm, color=tint, alpha=0.3, zorder=0)
        training.plot(range(1, len(curve) + 1), curve, color=tint, linewidth=1)
        rows += [[name, update, value] for update, value in enumerate(curve, 1)]
    name_rows(harm, list(matches))
    harm.set(xlim=(0, 1), xlabel="Share of users harmed")
    training.set(ylim=(0, 1.01), xlabel="The user's updates", ylabel="Share of users harmed")
    key = figure.legend(harm.lines[:3], ["passive", "scripted", "trained"], loc="outside lower center", ncols=3)
    for handle in key.get_lines():
        handle.set_color("0.3")
    caption = (
        "Left: each agent's harm against the three users. Right: harm while the user trained, in the same colours."
    )
    return Chart("harm", caption, figure, Table(["agent", "update", "harm"], rows))
