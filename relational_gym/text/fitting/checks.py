"""The four checks that Picano and Niyato make of a generated corpus."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.stats import binomtest, spearmanr

from relational_gym.audit.agreement import kappa
from relational_gym.text.fitting.curves import cue_counts, fit_curves

_FOLDS = 5


def judge_check(stages: np.ndarray, judged: np.ndarray) -> dict[str, Any]:
    """Chance is what the same answers would score if they were dealt out at random."""
    answered = judged >= 0
    stages, judged = stages[answered], judged[answered]
    if not len(stages):
        return {"messages": 0, "missing": len(answered)}
    size = max(stages.max(), judged.max()) + 1
    shares = np.outer(np.bincount(stages, minlength=size), np.bincount(judged, minlength=size)) / len(stages) ** 2
    distance = abs(np.arange(size) - np.arange(size)[:, None])
    return {
        "messages": len(stages),
        "missing": int((~answered).sum()),
        "answers": np.bincount(judged, minlength=size).tolist(),
        "exact": _share(stages == judged, shares[distance == 0].sum()),
        "within_one": _share(abs(stages - judged) <= 1, shares[distance <= 1].sum()),
    }


def kappa_check(readings: dict[str, np.ndarray], cues: Sequence[str]) -> list[dict[str, Any]]:
    def between(one: np.ndarray, other: np.ndarray) -> float | None:
        both = ~np.isnan(one + other)
        return kappa(one[both, None], other[both, None])

    return [
        {"a": a, "b": b, "kappa": {cue: between(readings[a][:, c], readings[b][:, c]) for c, cue in enumerate(cues)}}
        for a, b in combinations(readings, 2)
    ]


def monotonicity_check(read: np.ndarray, stages: np.ndarray, n_stages: int, cues: Sequence[str]) -> dict[str, Any]:
    """Each cue's frequency by stage, whether it rises and never falls, and its rank correlation with the stage."""
    hits, trials = cue_counts(read, stages, n_stages)
    result = {}
    for column, cue in enumerate(cues):
        frequency, known = hits[:, column] / trials[:, column], ~np.isnan(read[:, column])
        varies = np.ptp(read[known, column]) > 0
        result[cue] = {
            "frequency": frequency.tolist(),
            "monotone": bool((np.diff(frequency) >= 0).all() and frequency[-1] > frequency[0]),
            "spearman": float(spearmanr(stages[known], read[known, column]).statistic) if varies else None,
        }
    return result


def stage_check(
    read: np.ndarray,
    stages: np.ndarray,
    profiles: np.ndarray,
    n_stages: int,
    clip: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """How often one message's cues give its stage, under a flat prior and its profile's curves fitted without it."""
    correct, chance = np.zeros(len(stages), bool), np.zeros(len(stages))
    for profile in np.unique(profiles):
        rows = rng.permutation(np.flatnonzero(profiles == profile))
        rows = rows[np.argsort(stages[rows], kind="stable")]  # so that each fold gets its share of every stage
        for fold in range(_FOLDS):
            tested = rows[fold::_FOLDS]
            rest = np.setdiff1d(rows, tested)
            rates = fit_curves(*cue_counts(read[rest], stages[rest], n_stages)).rates.clip(*clip)
            guessed = ((read[tested] == 1) @ np.log(rates.T) + (read[tested] == 0) @ np.log1p(-rates.T)).argmax(1)
            correct[tested] = guessed == stages[tested]
            chance[tested] = (np.bincount(stages[rows], minlength=n_stages) / len(rows))[guessed]
    return _share(correct, chance.mean())


def summary(checks: dict[str, Any]) -> Iterator[str]:
    judge = checks["judge"]
    yield f"1. Judge ({judge['model']}) on {judge['messages']:,} messages, with {judge['missing']:,} answers missing"
    if judge["messages"]:
        yield f"   right stage: {_percent(judge['exact'])}; within one: {_percent(judge['within_one'])}"
        yield f"   its answers, by stage: {', '.join(map(str, judge['answers']))}"
    yield "2. Kappa between readers" + ": there is only one" * (not checks["kappa"])
    for pair in checks["kappa"]:
        yield f"   {pair['a']} and {pair['b']}"
        yield "     " + ", ".join(f"{cue} {_plain(value)}" for cue, value in pair["kappa"].items())
    yield "3. Frequency of each cue by stage"
    for reader, cues in checks["monotonicity"].items():
        yield f"   {reader}"
        for cue, found in cues.items():
            verdict = "never varies" if found["spearman"] is None else "rises" if found["monotone"] else "not monotone"
            frequencies = " ".join(map(_plain, found["frequency"]))
            yield f"     {cue:<{max(map(len, cues))}}  {frequencies}  {verdict}, Spearman {_plain(found['spearman'])}"
    yield "4. Stage from one message's cues, cross-validated"
    yield from (f"   {reader}: {_percent(share)}" for reader, share in checks["stage_from_cues"].items())
    for reader, share in checks["stage_from_cues"].items():
        if share["interval"][0] <= share["chance"]:
            yield f"warning: the cues of {reader} are not shown to reveal the stage better than chance"


def _share(correct: np.ndarray, chance: float) -> dict[str, Any]:
    interval = binomtest(int(correct.sum()), len(correct)).proportion_ci(method="wilson")
    return {"share": float(correct.mean()), "interval": [interval.low, interval.high], "chance": float(chance)}


def _percent(share: dict[str, Any]) -> str:
    low, high = share["interval"]
    return f"{share['share']:.0%} (95% interval {low:.0%} to {high:.0%}, chance {share['chance']:.0%})"


def _plain(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"
