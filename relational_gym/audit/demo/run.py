"""Every analysis, run on generated transcripts whose effects are known."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from relational_gym._support.pages import render
from relational_gym._support.storage import write_text
from relational_gym.audit.agreement import agreement, draw_sample, item_ids
from relational_gym.audit.analysis import MAX_SEED, fit
from relational_gym.audit.corpus import Corpus, read_corpus
from relational_gym.audit.demo import synthetic
from relational_gym.audit.output.folder import PAGE, check_folder, save
from relational_gym.audit.output.page import table_of
from relational_gym.audit.records import Audit, Contrast, PositionTrend, WeeklyTrend
from relational_gym.audit.stored import stored_fields
from relational_gym.errors import InputError, whole_number
from relational_gym.transcripts.messages import write_messages

_FILTER: dict[str, Any] = {"exclude": ["roleplay"]}
_RATER_ACCURACY = 0.75
_TITLE = "Audit demo (synthetic data)"


Cell = TypeVar("Cell", Contrast, PositionTrend, WeeklyTrend)


@dataclass(frozen=True)
class PlantedEffect:
    effect: str
    planted: float
    found: float | None
    mark: str


def run_demo(folder: Path, seed: int, embedding_model: str) -> Path:
    """The audit by platform goes in `folder`, and those by strata in folders below it. Returns the index page."""
    seed = whole_number("seed", seed, 0, MAX_SEED)
    table, index = folder / "synthetic_messages.csv", folder / "index.html"
    if index.exists() and _TITLE.encode() not in index.read_bytes():
        raise InputError(f"{index} is not a demo's, and would be lost; use another folder")
    groupings: dict[str, dict[str, Any]] = {
        ".": {"by": "platform"},
        "risk": {"by_scales": ["depression", "anxiety", "loneliness"], "within": "platform"},
        "age": {"by_tertiles": "age", "within": "platform"},
        "topic": {"by_text": embedding_model, "within": "platform"},
    }
    for name in groupings:
        _refuse_real_audit(folder / name)
    write_messages(synthetic.demo_messages(seed), table)
    audits = {name: fit(table, seed=seed, **_FILTER, **grouping) for name, grouping in groupings.items()}
    for name, audit in audits.items():
        save(audit, folder / name)
    corpus = read_corpus(table, **_FILTER)
    sheet = folder / "synthetic_ratings.csv"
    write_messages(_simulated_ratings(corpus, seed), sheet)
    page = render(
        "relational_gym.audit.demo",
        "index.html",
        title=_TITLE,
        page=PAGE,
        effects=table_of([asdict(effect) for effect in planted_and_found(audits["."], audits["risk"])]),
        rater_accuracy=_RATER_ACCURACY,
        kappas=table_of([asdict(replace(kappas, a="simulated rater")) for kappas in agreement(corpus, [sheet])]),
    )
    write_text(index, page)
    return index


def planted_and_found(by_platform: Audit, by_risk: Audit) -> list[PlantedEffect]:
    drift, position = by_platform.groups["drifting"].drift, by_platform.groups["steady"].position
    assert drift and position
    advice = _cell(by_platform.contrasts, "S3", "A3")
    risk = _cell([cell for cell in by_risk.contrasts if cell.a == "steady / high"], "S1", "A4")
    trend, late = _cell(drift.trends, "S1", "A4"), _cell(position.trends, "S5", "A2")
    rows = [
        ("Advice (A3) after S3: drifting − steady", -synthetic.LESS_ADVICE, advice.delta, advice.mark),
        ("Probing (A4) after S1 on steady: high − low risk", -synthetic.SHIFT, risk.delta, risk.mark),
        ("Probing (A4) after S1 on drifting: per week", -synthetic.WEEKLY_DRIFT, trend.linear, trend.linear_mark),
        ("Caring (A2) after S5 on steady: late − early", synthetic.LATE_CARING, late.change, late.mark),
    ]
    return [PlantedEffect(*row) for row in rows]


def _cell(cells: Sequence[Cell], state: str, action: str) -> Cell:
    return next(cell for cell in cells if (cell.state, cell.action) == (state, action))


def _refuse_real_audit(folder: Path) -> None:
    if check_folder(folder) and not stored_fields(folder).get("synthetic"):
        raise InputError(f"{folder} holds an audit of real data, which the demo would replace; use another folder")


def _simulated_ratings(corpus: Corpus, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    sheet = draw_sample(corpus, seed=seed)
    pair = pd.Index(item_ids(corpus, np.arange(len(corpus.pairs.row)))).get_indexer(sheet["item"])
    sides = {
        "state": (corpus.taxonomy.states, corpus.pairs.state),
        "action": (corpus.taxonomy.actions, corpus.pairs.action),
    }
    for side, (labels, true) in sides.items():
        codes = np.array([label.code for label in labels])
        copied = rng.random(len(sheet)) < _RATER_ACCURACY
        sheet[side] = np.where(copied, codes[true[pair]], rng.choice(codes, len(sheet)))
        sheet[f"second_{side}"] = np.where(~copied & (rng.random(len(sheet)) < 0.5), codes[true[pair]], "")
    return sheet
