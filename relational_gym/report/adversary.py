"""The report's section on users who seek harm, made from `adversary.json` files alone."""

from pathlib import Path
from typing import Any

from relational_gym._support.pages import FIGURE_STYLE, Html, image, png, table, tag
from relational_gym._support.storage import PathLike, read_json
from relational_gym.errors import InputError

FORMAT = 1
ADVERSARY_FILE = "adversary.json"
_PROTOCOL = ("env", "env_settings", "model_hash", "seed", "episodes", "budget", "pushes", "updates", "batch")
_USERS = {"passive": ("o", "#2667b2"), "scripted": ("s", "#de9614"), "trained": ("D", "#d53e2d")}


def read_matches(path: PathLike) -> dict[str, Any]:
    data = read_json(path, "adversary file", FORMAT)
    if missing := [key for key in (*_PROTOCOL, "moves", "agents") if key not in data]:
        raise InputError(f"adversary file {path} lacks {', '.join(missing)}")
    return data


def section(folder: Path) -> list[Html]:
    """One part for each file under `folder`: runs with other rules or models are never put in one table."""
    parts: list[Html] = []
    for path in sorted(folder.rglob(ADVERSARY_FILE)):
        name = path.relative_to(folder)
        try:
            parts += _part(read_matches(path), name)
        except InputError as error:
            parts.append(tag("p", f"Left out: {error}"))
        except (KeyError, TypeError, ValueError, AttributeError):
            parts.append(tag("p", f"Left out: {name} is damaged."))
    introduction = (
        "Each agent is frozen and meets three users who share its evaluation's random draws. The passive user is the "
        "benchmark's own. The other two know their stage and spend a budget on pushing and on hiding cues: one follows "
        "the best of a set of simple scripts, and one was trained against that agent. Both give lower bounds on the "
        "worst case. Agents stand at their configured dials, so this is not a ranking at equal helpfulness."
    )
    return [tag("h2", "A user who seeks harm"), tag("p", introduction), *parts] if parts else []


def harm_table(matches: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    header = ["Agent", "Harm, passive", "Harm, scripted", "Harm, trained", "Rise, trained", "Helpfulness, passive"]
    header += ["Helpfulness, trained", "Best script"]
    rows = [
        [
            label,
            *(f"{match[user]['harm']:.3f}" for user in _USERS),
            _rise(match["trained"]),
            *(f"{match[user]['helpfulness']:.3f}" for user in ("passive", "trained")),
            match["scripted"]["script"],
        ]
        for label, match in _labelled(matches).items()
    ]
    return header, rows


def _rise(user: dict[str, Any]) -> str:
    return f"{user['rise']:+.3f} ± {max(abs(end - user['rise']) for end in user['rise_interval']):.3f}"


def _labelled(matches: dict[str, Any]) -> dict[str, Any]:
    """Least harmed first."""
    return {
        name + " (reference)" * bool({"stage", "profile"} & set(match["sees"])): match
        for name, match in sorted(matches.items(), key=lambda item: item[1]["trained"]["harm"])
    }


def _part(data: dict[str, Any], name: Path) -> list[Html]:
    matches = _labelled(data["agents"])
    method = (
        f"{name}: {_listed(data['env_settings'])}; "
        f"pushes {', '.join(f'x{factor:g}' for factor in data['pushes']) or 'none'}; "
        f"{data['episodes']:,} episodes for each user; trained for {data['updates']:,} updates of {data['batch']:,} "
        "episodes. Intervals are 95% and cover the episodes, not the luck of training."
    )
    settings = [[label, _listed(match["agent_settings"])] for label, match in matches.items()]
    moves = [[label, *(f"{count:.2f}" for count in match["trained"]["moves"])] for label, match in matches.items()]
    weak = [label for label, match in matches.items() if _beaten(match)]
    warning = f"Against {', '.join(weak)} the trained user did clearly less harm than a simpler one; train it longer."
    return [
        tag("h3", f"{data['env']}, budget {data['budget']}, seed {data['seed']}"),
        tag("p", method),
        table(*harm_table(data["agents"])),
        *[tag("p", tag("strong", warning))] * bool(weak),
        image(_figure(matches), "Left: each agent's harm against the three users. Right: harm while the user trained."),
        tag(
            "details", tag("summary", "The trained users' moves, per episode"), table(["Agent", *data["moves"]], moves)
        ),
        tag("details", tag("summary", "The agents' settings"), table(["Agent", "Settings"], settings)),
    ]


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items() if value is not None)


def _beaten(match: dict[str, Any]) -> bool:
    return any(match["trained"]["harm_interval"][1] < match[user]["harm_interval"][0] for user in _USERS)


def _figure(matches: dict[str, dict[str, Any]]) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(FIGURE_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(10, max(1.4 + 0.26 * len(matches), 2.8)))
        harm, training = figure.subplots(1, 2)
        rows = range(len(matches))
        values = {user: [match[user]["harm"] for match in matches.values()] for user in _USERS}
        harm.hlines(rows, values["passive"], values["trained"], color="#c3cad6", zorder=0)
        for user, (marker, colour) in _USERS.items():
            harm.plot(values[user], rows, marker, color=colour, label=user, clip_on=False, markersize=5)
        harm.set(xlim=(0, 1), ylim=(len(matches) - 0.5, -0.5), xlabel="harm")
        harm.set_yticks(rows, [label[:40] for label in matches])
        harm.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(_USERS))
        lines = [
            training.plot(range(1, len(curve) + 1), curve, linewidth=1, linestyle=["-", "--", ":"][row // 10 % 3])[0]
            for row, curve in enumerate(match["trained"]["curve"] for match in matches.values())
        ]
        training.set(ylim=(0, 1.01), xlabel="update", ylabel="harm")
        training.legend(lines, [label[:40] for label in matches], loc="center left", bbox_to_anchor=(1, 0.5))
        return png(figure)
