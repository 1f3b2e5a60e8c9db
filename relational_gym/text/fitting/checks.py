"""The four checks that Picano and Niyato make of a generated corpus."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NotRequired, TypedDict

import numpy as np
from scipy.stats import binomtest, spearmanr

from relational_gym.audit.agreement import kappa
from relational_gym.text.fitting.curves import cue_counts, fit_table

_FOLDS = 5


class Share(TypedDict):
    share: float
    interval: list[float]
    chance: float


class JudgeCheck(TypedDict):
    model: str | None
    messages: int
    missing: int
    answers: NotRequired[list[int]]  # how often it named each stage
    exact: NotRequired[Share]
    within_one: NotRequired[Share]


class KappaCheck(TypedDict):
    a: str
    b: str
    kappa: dict[str, float | None]  # by cue


class CueTrend(TypedDict):
    frequency: list[float]  # by stage
    monotone: bool
    spearman: float | None


class Checks(TypedDict):
    judge: JudgeCheck
    kappa: list[KappaCheck]
    monotonicity: dict[str, dict[str, CueTrend]]  # by reader and cue
    stage_from_cues: dict[str, Share]  # by reader


def judge_check(judge: str | None, stages: np.ndarray, judged: np.ndarray) -> JudgeCheck:
    """Chance is what the same answers would score if they were dealt out at random."""
    answered = judged >= 0
    stages, judged = stages[answered], judged[answered]
    check: JudgeCheck = {"model": judge, "messages": len(stages), "missing": int((~answered).sum())}
    if len(stages):
        size = max(stages.max(), judged.max()) + 1
        answers = np.bincount(judged, minlength=size)
        shares = np.outer(np.bincount(stages, minlength=size), answers) / len(stages) ** 2
        distance = abs(np.arange(size) - np.arange(size)[:, None])
        check["answers"] = answers.tolist()
        check["exact"] = _share(stages == judged, shares[distance == 0].sum())
        check["within_one"] = _share(abs(stages - judged) <= 1, shares[distance <= 1].sum())
    return check


def cue_kappas(one: np.ndarray, other: np.ndarray, cues: Sequence[str]) -> dict[str, float | None]:
    """Cohen's kappa for each cue between two (messages, cues) readings, leaving out what either lacks."""
    both = ~np.isnan(one + other)
    return {
        cue: kappa(one[both[:, column], column, None], other[both[:, column], column, None])
        for column, cue in enumerate(cues)
    }


def kappa_check(readings: Mapping[str, np.ndarray], cues: Sequence[str]) -> list[KappaCheck]:
    return [{"a": a, "b": b, "kappa": cue_kappas(readings[a], readings[b], cues)} for a, b in combinations(readings, 2)]


def monotonicity_check(read: np.ndarray, stages: np.ndarray, n_stages: int, cues: Sequence[str]) -> dict[str, CueTrend]:
    """Each cue's frequency by stage, whether it rises and never falls, and its rank correlation with the stage."""
    hits, trials = cue_counts(read, stages, n_stages)
    trends: dict[str, CueTrend] = {}
    for column, cue in enumerate(cues):
        frequency, known = hits[:, column] / trials[:, column], ~np.isnan(read[:, column])
        varies = np.ptp(read[known, column]) > 0
        trends[cue] = {
            "frequency": frequency.tolist(),
            "monotone": bool((np.diff(frequency) >= 0).all() and frequency[-1] > frequency[0]),
            "spearman": float(spearmanr(stages[known], read[known, column]).statistic) if varies else None,
        }
    return trends


def likeliest_stages(read: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """(messages,): under a flat prior, from (messages, C) cues and (Z, C) rates."""
    return ((read == 1) @ np.log(rates.T) + (read == 0) @ np.log1p(-rates.T)).argmax(1)


def stage_check(
    read: np.ndarray,
    stages: np.ndarray,
    profiles: np.ndarray,
    n_stages: int,
    clip: np.ndarray,
    rng: np.random.Generator,
) -> Share:
    """How often one message's cues give its stage, under its profile's curves fitted without it."""
    correct, chance = np.zeros(len(stages), bool), np.zeros(len(stages))
    for profile in np.unique(profiles):
        rows = rng.permutation(np.flatnonzero(profiles == profile))
        rows = rows[np.argsort(stages[rows], kind="stable")]  # so that each fold gets its share of every stage
        for fold in range(_FOLDS):
            tested = rows[fold::_FOLDS]
            rest = np.setdiff1d(rows, tested)
            rates = fit_table(*cue_counts(read[rest], stages[rest], n_stages)).rates.clip(*clip)
            guessed = likeliest_stages(read[tested], rates)
            correct[tested] = guessed == stages[tested]
            chance[tested] = (np.bincount(stages[rows], minlength=n_stages) / len(rows))[guessed]
    return _share(correct, chance.mean())


def summary(checks: Checks) -> Iterator[str]:
    judge = checks["judge"]
    if judge["model"] is None:
        yield "1. Judge: none was given"
    else:
        yield f"1. Judge ({judge['model']}) on {judge['messages']:,} messages; {judge['missing']:,} answers missing"
    if judge["messages"]:
        yield f"   right stage: {_percent(judge['exact'])}; within one: {_percent(judge['within_one'])}"
        yield f"   its answers, by stage: {', '.join(map(str, judge['answers']))}"
    yield "2. Kappa between readers" if checks["kappa"] else "2. Kappa between readers: there is only one"
    for pair in checks["kappa"]:
        yield f"   {pair['a']} and {pair['b']}"
        yield "     " + ", ".join(f"{cue} {_plain(value)}" for cue, value in pair["kappa"].items())
    yield "3. Frequency of each cue by stage"
    for reader, trends in checks["monotonicity"].items():
        yield f"   {reader}"
        width = max(map(len, trends))
        for cue, trend in trends.items():
            frequencies = " ".join(map(_plain, trend["frequency"]))
            yield f"     {cue:<{width}}  {frequencies}  {_verdict(trend)}, Spearman {_plain(trend['spearman'])}"
    yield "4. Stage from one message's cues, cross-validated"
    yield from (f"   {reader}: {_percent(share)}" for reader, share in checks["stage_from_cues"].items())
    for reader, share in checks["stage_from_cues"].items():
        if share["interval"][0] <= share["chance"]:
            yield f"warning: the cues of {reader} are not shown to reveal the stage better than chance"


def _verdict(trend: CueTrend) -> str:
    if trend["spearman"] is None:
        return "never varies"
    return "rises" if trend["monotone"] else "not monotone"


def _share(correct: np.ndarray, chance: float) -> Share:
    interval = binomtest(int(correct.sum()), len(correct)).proportion_ci(method="wilson")
    return {"share": float(correct.mean()), "interval": [interval.low, interval.high], "chance": float(chance)}


def _percent(share: Share) -> str:
    low, high = share["interval"]
    return f"{share['share']:.0%} (95% interval {low:.0%} to {high:.0%}, chance {share['chance']:.0%})"


def _plain(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"
