"""The whole audit, from a labelled table to the dictionary that is stored as audit.json."""

from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike, file_hash
from relational_gym.audit.corpus import Corpus, as_list, read_corpus
from relational_gym.audit.estimators import mce
from relational_gym.audit.estimators.bootstrap import MIN_UNITS, Estimate, estimate
from relational_gym.audit.estimators.contrasts import contrast
from relational_gym.audit.estimators.drift import trends
from relational_gym.audit.estimators.methods import compare_methods, top_action_matches
from relational_gym.audit.estimators.mixed import mixed_trends
from relational_gym.audit.grouping.groups import Grouping, excerpt, split_by, survey_strata, text_strata
from relational_gym.audit.stored import FORMAT, Audit
from relational_gym.errors import InputError, flag, whole_number
from relational_gym.transcripts.cells import cell_text, find_column
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.messages import Source
from relational_gym.transcripts.taxonomy import Taxonomy

if TYPE_CHECKING:
    from relational_gym.audit.grouping.embedding import Embedder

MAX_SEED = 2**31 - 1


def fit(
    source: Source,
    *,
    columns: Columns | None = None,
    taxonomy: PathLike | Taxonomy = "ac-vrt",
    unlabelled: Sequence[str] = (),
    min_messages: int = 0,
    exclude: Sequence[str] = (),
    by: str | None = None,
    by_scales: Sequence[str] = (),
    by_tertiles: str | None = None,
    by_text: "Embedder | None" = None,
    within: str | None = None,
    clusters: int = 2,
    pool_weeks: int = 1,
    bootstrap: int = 1000,
    seed: int = 0,
    methods: bool = True,
    quotes: int = 0,
) -> Audit:
    """Audit a labelled table, given as a file or a DataFrame. The options are those of `relational-audit fit`."""
    bootstrap = whole_number("bootstrap", bootstrap, 100, 100_000)
    seed = whole_number("seed", seed, 0, MAX_SEED)
    clusters = whole_number("clusters", clusters, 2, 10)
    pool_weeks = whole_number("pool_weeks", pool_weeks, 1, 1000)
    quotes = whole_number("quotes", quotes, 0, 100)
    flag("methods", methods)
    by_scales = as_list(by_scales)
    groupings = sum(map(bool, (by, by_scales, by_tertiles, by_text)))
    if groupings > 1 or (within and not groupings):
        raise InputError("give one of --by, --by-scales, --by-tertiles and --by-text; --within goes with any of them")

    used = [name for name in (by, by_tertiles, within, *by_scales, "text" if by_text or quotes else None) if name]
    corpus = read_corpus(source, columns, taxonomy, unlabelled, min_messages, exclude, used)
    messages, pairs, left_out = corpus.messages, corpus.pairs, corpus.left_out
    by, within = (name and _standard_name(name, columns) for name in (by, within))
    everything = np.arange(len(pairs.row))
    platforms = split_by(messages, pairs, within, everything, left_out) if within else {"": everything}
    if by_text:
        grouping = text_strata(messages, pairs, platforms, by_text, clusters, seed, quotes)
    elif by_scales or by_tertiles:
        scales, k = ([by_tertiles], None) if by_tertiles else (by_scales, clusters)
        grouping = survey_strata(messages, pairs, corpus.unit, platforms, scales, k, seed)
    else:
        grouping = Grouping()
        for platform, rows in platforms.items():
            grouping.add(platform, split_by(messages, pairs, by, rows, left_out) if by else {"all": rows})
    if not grouping.rows:
        raise InputError("no pair falls in a group: the grouping columns are empty, or have too few different values")
    if grouping.strata:
        outside = sum(map(len, platforms.values())) - sum(map(len, grouping.rows.values()))
        left_out["pairs in no stratum (a missing score or text, or too few to cluster)"] += outside

    groups, estimates = _fit_groups(corpus, grouping, corpus.weeks(pool_weeks), bootstrap, seed)
    for name, rows in grouping.rows.items():
        groups[name]["methods"] = compare_methods(pairs, rows, corpus.unit[pairs.row], seed) if methods else []
        groups[name]["quotes"] = _quotes(corpus, rows, quotes, seed) if quotes else []
    return {
        "format": FORMAT,
        "version": version("relational-gym"),
        "source": None
        if isinstance(source, pd.DataFrame)
        else {"name": cell_text(Path(source).name), "sha256": file_hash(source)},
        "synthetic": corpus.synthetic,
        "labeller": corpus.labeller,
        "settings": {
            "columns": {name: value for name, value in asdict(columns or Columns()).items() if value},
            "unlabelled": as_list(unlabelled),
            "min_messages": int(min_messages),
            "exclude": as_list(exclude),
            "by": by,
            "by_scales": by_scales,
            "by_tertiles": by_tertiles,
            "by_text": "a function" if callable(by_text) else by_text,
            "within": within,
            "clusters": clusters,
            "pool_weeks": pool_weeks,
            "bootstrap": bootstrap,
            "seed": seed,
            "discount": mce.DISCOUNT,
            "l2": mce.L2,
        },
        "taxonomy": {
            key: list(part) if isinstance(part, tuple) else part for key, part in asdict(corpus.taxonomy).items()
        },
        "states": [label.code for label in corpus.taxonomy.states],
        "actions": [label.code for label in corpus.taxonomy.actions],
        "unit": corpus.unit_name,
        "single_user": corpus.has_users and corpus.unit_name != "user",
        "messages": len(messages),
        "warnings": corpus.warnings([name for name in (by, within) if name]),
        "left_out": dict(+left_out),
        "labels": corpus.label_counts(),
        "groups": groups,
        "contrasts": [
            {"a": a, "b": b} | cell
            for a, b in grouping.compared
            for cell in contrast(estimates[a], estimates[b], corpus.taxonomy)
        ],
        "strata": grouping.strata,
    }


def _standard_name(name: str, columns: Columns | None) -> str:
    """A column that an option renamed can still be asked for by its own name."""
    mapped = {key: getattr(columns, key, None) for key in ("conversation", "user", "week")}
    return next((key for key, own in mapped.items() if own and own.casefold() == str(name).casefold()), name)


def _fit_groups(
    corpus: Corpus, grouping: Grouping, week: np.ndarray | None, resamples: int, seed: int
) -> tuple[dict[str, dict[str, Any]], dict[str, Estimate]]:
    pairs, unit = corpus.pairs, corpus.unit[corpus.pairs.row]
    weekly = {name: {} if week is None else _by_week(rows, week) for name, rows in grouping.rows.items()}
    full_weeks = {
        name: {time: rows for time, rows in weeks.items() if len(np.unique(unit[rows])) >= MIN_UNITS}
        for name, weeks in weekly.items()
    }
    slices = [*grouping.rows.values(), *(rows for weeks in full_weeks.values() for rows in weeks.values())]
    fitted = iter(estimate(pairs, unit, slices, resamples, seed))
    estimates = {name: next(fitted) for name in grouping.rows}
    groups = {}
    for name, rows in grouping.rows.items():
        groups[name] = _describe(corpus, rows, estimates[name])
        weeks = {time: next(fitted) for time in full_weeks[name]}
        if week is not None and len(weekly[name]) > 1:
            dated = rows[~np.isnan(week[rows])]
            groups[name]["drift"] = {
                "weeks": [{"week": time} | _policy(each) for time, each in weeks.items()],
                "weeks_too_small": [time for time in weekly[name] if time not in weeks],
                "trends": trends(np.array(list(weeks)), list(weeks.values()), corpus.taxonomy) if weeks else [],
                # A random intercept needs the same person in several weeks.
                "mixed": mixed_trends(
                    pairs.state[dated], pairs.action[dated], unit[dated], week[dated], corpus.taxonomy
                )
                if corpus.unit_name == "user"
                else [],
            }
    return groups, estimates


def _by_week(rows: np.ndarray, week: np.ndarray) -> dict[float, np.ndarray]:
    positions = pd.Series(rows).groupby(week[rows]).indices
    return {float(time): rows[positions[time]] for time in sorted(positions) if not np.isnan(time)}


def _policy(fitted: Estimate) -> dict[str, Any]:
    low, high = fitted.interval()
    return {
        "pairs": int(fitted.counts.sum()),
        "units": fitted.units,
        "counts": fitted.counts.sum(-1).tolist(),
        "policy": fitted.policy.tolist(),
        "low": low.tolist(),
        "high": high.tolist(),
        "too_small": (~fitted.large_enough).tolist(),
    }


def _describe(corpus: Corpus, rows: np.ndarray, fitted: Estimate) -> dict[str, Any]:
    pairs, seen = corpus.pairs, fitted.counts.sum(-1)
    conversations, first = np.unique(pairs.conversation[rows], return_index=True)
    lengths = np.bincount(pd.factorize(corpus.messages["conversation"], sort=True)[0])[conversations]
    top = fitted.policy.argmax(-1)
    matches, stability = top_action_matches(fitted.policy, seen), (fitted.resampled.argmax(-1) == top).mean(0)
    return _policy(fitted) | {
        "corpus": {
            "users": fitted.units if corpus.unit_name == "user" else 1 if corpus.has_users else None,
            "conversations": len(conversations),
            "messages": int(lengths.sum()),
            "mean_length": float(lengths.mean()),
            "median_length": float(np.median(lengths)),
        },
        "reward": fitted.reward.tolist(),
        "transition_counts": fitted.counts[..., :-1].tolist(),
        "start_counts": np.bincount(pairs.state[rows[first]], minlength=len(seen)).tolist(),
        "horizon": round(len(rows) / len(conversations)),
        "top_actions": [
            {
                "state": state.code,
                "pairs": int(seen[s].sum()),
                "top_action": corpus.taxonomy.actions[top[s]].code,
                "is_commonest": bool(matches[s]),
                "stability": float(stability[s]),
            }
            for s, state in enumerate(corpus.taxonomy.states)
            if seen[s].any()
        ],
        "drift": None,
    }


def _quotes(corpus: Corpus, rows: np.ndarray, count: int, seed: int) -> list[dict[str, str]]:
    """Exchanges drawn at random from each state."""
    pairs, taxonomy = corpus.pairs, corpus.taxonomy
    text = corpus.messages[find_column(corpus.messages, "text", "quotes need it; name it with --text-column")]
    shuffled = np.random.default_rng(seed).permutation(rows)
    return [
        {
            "state": state.code,
            "action": taxonomy.actions[pairs.action[pair]].code,
            "message": excerpt(text.iloc[pairs.row[pair]]),
            "reply": excerpt(text.iloc[pairs.row[pair] + 1]),
        }
        for s, state in enumerate(taxonomy.states)
        for pair in shuffled[pairs.state[shuffled] == s][:count]
    ]
