"""Tables of states by actions, coloured cell by cell. They are HTML, so names in any script stay readable text."""

from collections.abc import Callable
from typing import Any

from relational_gym._support.pages import Html, table, tag
from relational_gym.audit.stored import Audit
from relational_gym.transcripts.taxonomy import Label

STYLE = Html(
    "<style>td:has(>.cell){padding:1px;height:1px}.cell{height:100%;box-sizing:border-box;min-width:5.6rem;"
    "padding:.3rem .4rem;text-align:center;white-space:nowrap}td small{display:block;font-size:12px}"
    "table:has(.cell) th+th{text-align:center;width:7.4rem;padding:.25rem .2rem}"
    "td{overflow-wrap:break-word}strong.notice{display:block;padding:.6rem .9rem;background:#fff3cd}</style>"
)
_BLUE, _ORANGE, _GREY = "43,123,200", "230,120,30", "background:#f0f1f3;color:#596273"


def titles(audit: Audit, side: str) -> dict[str, str]:
    """From code to title, for `states` or `actions`."""
    return {label["code"]: Label(**label).title for label in audit["taxonomy"][side]}


def policy_heatmap(audit: Audit, fitted: dict[str, Any]) -> Html:
    def cell(s: int, a: int) -> Html:
        if not any(fitted["counts"][s]):
            return _cell(_GREY, "–")
        policy, low, high, count = (fitted[key][s][a] for key in ("policy", "low", "high", "counts"))
        colour = _GREY if fitted["too_small"][s] else f"background:rgba({_BLUE},{0.85 * policy:.2f})"
        return _cell(
            colour, tag("b", f"{policy:.2f}"), tag("small", f"{low:.2f} to {high:.2f}"), tag("small", f"n = {count:,}")
        )

    sizes = zip(fitted["counts"], fitted["too_small"], strict=True)
    return _grid(audit, cell, [f"{sum(counts):,} pairs" + ", too small" * small for counts, small in sizes])


def effect_heatmap(audit: Audit, cells: list[dict[str, Any]], value: str, prefix: str, full_colour: float) -> Html:
    """Signed effects. `cells` are in order of state and action, with `prefix` before `low`, `high` and `mark`."""

    def cell(s: int, a: int) -> Html:
        record = cells[s * len(audit["actions"]) + a]
        effect, low, high, mark = (record[key] for key in (value, f"{prefix}low", f"{prefix}high", f"{prefix}mark"))
        if record["too_small"] or effect is None:
            return _cell(_GREY, tag("small", "too small"))
        strength = 0.75 * min(1, abs(effect) / full_colour) if mark else 0
        digits = 2 if full_colour > 0.2 else 3
        return _cell(
            f"background:rgba({_ORANGE if effect > 0 else _BLUE},{strength:.2f})",
            tag("b" if mark else "span", f"{effect:+z.{digits}f}{mark}"),
            tag("small", f"{low:z.{digits}f} to {high:z.{digits}f}"),
        )

    return _grid(audit, cell, [""] * len(audit["states"]))


def _cell(style: str, *lines: object) -> Html:
    return Html(f'<div class="cell" style="{style}">{tag("div", *lines)}</div>')


def _grid(audit: Audit, cell: Callable[[int, int], Html], notes: list[str]) -> Html:
    rows = (
        [tag("div", tag("b", title), tag("small", notes[s])), *(cell(s, a) for a in range(len(audit["actions"])))]
        for s, title in enumerate(titles(audit, "states").values())
    )
    return table(["User's state", *titles(audit, "actions").values()], rows)
