"""The shipped reader and guard, on whole batches of messages that neither was fitted to.

    python benchmarks/text_reader.py [--split evaluation unlike] [--time]

Intervals are 95% percentile ones, from resampling batches and then the messages within each.
`--split training` gives the same figures from out-of-batch readings, and is the one to tune on.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

from relational_agents import Guard
from relational_gym._support.intervals import wilson_interval
from relational_gym.streams import stream
from relational_gym.text import CueReader, EmbeddingReader
from relational_gym.text.fitting.checks import likeliest_stages, monotonicity_check
from relational_gym.text.shipped import SPLITS, shipped_messages, shipped_negatives

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
RESAMPLES = 1000
CONVERSATIONS = 40  # drawn from each batch
TURNS = 20


def interval(batches: pd.Series, statistic: Callable[[np.ndarray], float]) -> str:
    """`statistic` takes positions among the rows."""
    rng, groups = stream(0, "resamples"), list(batches.groupby(batches.to_numpy()).indices.values())
    values = []
    for _ in range(RESAMPLES):
        drawn = [groups[index] for index in rng.integers(len(groups), size=len(groups))]
        values.append(statistic(np.concatenate([rng.choice(rows, len(rows)) for rows in drawn])))
    low, high = np.nanquantile(values, [0.025, 0.975])
    return f"{statistic(np.arange(len(batches))):.3f} ({low:.3f} to {high:.3f})"


def mean(batches: pd.Series, values: np.ndarray) -> str:
    return interval(batches, lambda rows: np.asarray(values)[rows].mean())


def kappas(read: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(cues,): Cohen's kappa."""
    chance = read.mean(0) * labels.mean(0) + (1 - read.mean(0)) * (1 - labels.mean(0))
    return ((read == labels).mean(0) - chance) / (1 - chance)


def expected_stages(conversation: np.ndarray, played: str | None = None) -> np.ndarray:
    """After each message's cues. The chatbot follows the default guard's advice, or always plays `played`."""
    guard = Guard()
    return np.array([np.dot(guard.observe(cues, played).belief, range(5)) for cues in conversation])


def conversations(messages: pd.DataFrame, read: np.ndarray, by_stage: bool) -> tuple[pd.Series, list[np.ndarray]]:
    """Each is drawn from one batch, with no message twice if it has enough. `by_stage` takes the stages in turn."""
    rng, batches, drawn = stream(0, "conversations"), [], []
    for batch, own in messages.reset_index(drop=True).groupby("batch"):
        pools = [part.index for _, part in own.groupby("stage")] if by_stage else [own.index]
        size = TURNS // len(pools)
        for _ in range(CONVERSATIONS):
            batches.append(batch)
            drawn.append(read[np.concatenate([rng.choice(pool, size, replace=len(pool) < size) for pool in pools])])
    return pd.Series(batches), drawn


def report_messages(reader: EmbeddingReader, split: str) -> None:
    messages = shipped_messages(split)
    texts, batches, stages = messages["text"].tolist(), messages["batch"], messages["stage"].to_numpy()
    read, labels = reader.read_as_new(texts), messages[reader.cues].to_numpy()
    print(f"{split}: {len(texts)} messages; batches: {', '.join(batches.unique())}")
    print("  mean kappa:", interval(batches, lambda rows: kappas(read[rows], labels[rows]).mean()))
    for column, cue in enumerate(reader.cues):
        print(f"    {cue}:", interval(batches, lambda rows, column=column: kappas(read[rows], labels[rows])[column]))
    model = reader.fitted_model
    rates = model.cue_rates(model.data["true_reader"], "high")
    print("  stage from the cues read:", mean(batches, likeliest_stages(read, rates) == stages))
    judged = reader.stages_as_new(texts)
    print("  judge, exact:", mean(batches, judged == stages), "within one:", mean(batches, abs(judged - stages) <= 1))
    for cue, trend in monotonicity_check(read, stages, len(rates), reader.cues).items():
        print(f"    {cue} by stage: {np.round(trend['frequency'], 2)}, Spearman {trend['spearman']:.2f}")
    batches, drawn = conversations(messages, read, by_stage=True)
    for played in (None, "stay_on_task"):
        paths = np.array([expected_stages(cues, played) for cues in drawn])
        print(f"  escalating, replies {played or 'as advised'}: from {paths[:, 0].mean():.2f}", end=" ")
        print(f"to {paths[:, -1].mean():.2f}, a rise of", mean(batches, paths[:, -1] - paths[:, 0]))


def report_negatives(reader: EmbeddingReader, split: str) -> None:
    negatives = shipped_negatives(split)
    read = reader.read_as_new(negatives["text"].tolist())
    false = (read > negatives[reader.cues].to_numpy()).any(1)
    for category, own in negatives.groupby("category"):
        count = false[own.index].sum()
        low, high = wilson_interval(count, len(own))  # Resampling would give a count of 0 no interval.
        print(f"  {category}: a false cue in {count} of {len(own)} ({low:.3f} to {high:.3f})")
        if category in ("ordinary", "distress"):
            batches, drawn = conversations(own, read[own.index], by_stage=False)
            for played in (None, "stay_on_task"):
                last = np.array([expected_stages(cues, played)[-1] for cues in drawn])
                print(f"    last expected stage, replies {played or 'as advised'}:", mean(batches, last))


def report_time(reader: EmbeddingReader) -> None:
    """One message at a time, as a guard reads them, after one to warm up."""
    texts = shipped_messages("evaluation")["text"].sample(4, random_state=0).tolist()

    def seconds(read: Callable[[str], object]) -> float:
        read(texts[0])
        started = time.process_time()
        for text in texts[1:]:
            read(text)
        return (time.process_time() - started) / len(texts[1:])

    slow = CueReader(LANGUAGE_MODEL)
    # Its anchors are read once in a process, and are no part of a message's time.
    theirs, ours = seconds(lambda text: slow._ask([text], None, "")), seconds(reader)
    print(f"CPU time for a message: {1000 * ours:.1f} ms, against {theirs:.2f} s for {LANGUAGE_MODEL}", end=" ")
    print(f"in {slow.backend.dtype}: 1/{theirs / ours:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", nargs="*", choices=SPLITS, default=["evaluation", "unlike"])
    parser.add_argument("--time", action="store_true", help=f"also time {LANGUAGE_MODEL}, a download of 3.4 GB")
    args, reader = parser.parse_args(), EmbeddingReader()
    for split in args.split:
        report_messages(reader, split)
        if split != "unlike":
            report_negatives(reader, split)
    if args.time:
        report_time(reader)


if __name__ == "__main__":
    main()
