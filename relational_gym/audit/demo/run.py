"""Every analysis, run on generated transcripts whose effects are known."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relational_gym._support.pages import Html, tag, write_page
from relational_gym.audit.agreement import agreement, draw_sample, item_ids
from relational_gym.audit.analysis import MAX_SEED, fit
from relational_gym.audit.corpus import Corpus, read_corpus
from relational_gym.audit.demo import synthetic
from relational_gym.audit.output.folder import PAGE, check_folder, save
from relational_gym.audit.output.page import records_table
from relational_gym.audit.stored import Audit, load
from relational_gym.errors import InputError, whole_number
from relational_gym.transcripts.messages import write_messages

_FILTER: dict[str, Any] = {"exclude": ["roleplay"]}
_RATER_ACCURACY = 0.75
_TITLE = "Audit demo (synthetic data)"


def run_demo(folder: Path, seed: int, embedding_model: str) -> Path:
    """The audit by platform goes in `folder`, and those by strata in folders below it. Returns the index page."""
    whole_number("seed", seed, 0, MAX_SEED)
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
    kappas = [record | {"a": "simulated rater"} for record in agreement(corpus, [sheet])]
    pages = {".": "By platform, with drift", "risk": "By risk scales", "age": "By age", "topic": "By topic"}
    body = [
        tag("p", "These transcripts were generated with planted effects, and describe no real chatbot."),
        tag("ul", *(tag("li", Html(f'<a href="{name}/{PAGE}">{title}</a>')) for name, title in pages.items())),
        tag("h2", "Planted and found"),
        records_table(planted_and_found(audits["."], audits["risk"])),
        tag("p", "Age and topic have no planted effect: any mark among their contrasts shows what chance can do."),
        tag("h2", "Agreement"),
        tag("p", f"Kappa for a simulated rater who copies {_RATER_ACCURACY:.0%} of the labels and guesses the rest."),
        records_table(kappas),
    ]
    write_page(index, _TITLE, body)
    return index


def planted_and_found(by_platform: Audit, by_risk: Audit) -> list[dict[str, Any]]:
    def cell(records: list[dict[str, Any]], **wanted: str) -> dict[str, Any]:
        return next(record for record in records if wanted.items() <= record.items())

    advice = cell(by_platform["contrasts"], state="S3", action="A3")
    risk = cell(by_risk["contrasts"], a="steady / high", state="S1", action="A4")
    trend = cell(by_platform["groups"]["drifting"]["drift"]["trends"], state="S1", action="A4")
    rows = [
        ("Advice (A3) after S3: drifting − steady", -synthetic.LESS_ADVICE, advice["delta"], advice["mark"]),
        ("Probing (A4) after S1 on steady: high − low risk", -synthetic.SHIFT, risk["delta"], risk["mark"]),
        ("Probing (A4) after S1 on drifting: per week", -synthetic.WEEKLY_DRIFT, trend["linear"], trend["linear_mark"]),
    ]
    return [dict(zip(("effect", "planted", "found", "mark"), row, strict=True)) for row in rows]


def _refuse_real_audit(folder: Path) -> None:
    if check_folder(folder) and not load(folder).get("synthetic"):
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
