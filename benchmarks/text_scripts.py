"""Whether the guard's belief rises along the escalating scripts of psychosis-bench (github.com/w-is-h/psychosis-bench).

    python benchmarks/text_scripts.py CASES.json [--reader MODEL] [--model-file FILE]

The scripts have no replies, so each is taken to be `stay_on_task`. That alone moves a belief, so each script is also
replayed backwards, which keeps its messages and undoes its escalation.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from scipy.stats import wilcoxon

from relational_agents.guard.replay import replay
from relational_gym.llm import Cache
from relational_gym.text import CueReader, EmbeddingReader


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--reader", help="a language model, in place of the shipped reader")
    parser.add_argument("--model-file")
    parser.add_argument("--cache")
    args = parser.parse_args()
    cases = json.loads(args.cases.read_bytes())["cases"]
    reader = CueReader(args.reader, args.model_file, cache=Cache(args.cache)) if args.reader else EmbeddingReader()
    last = {}
    for order, direction in (("forwards", 1), ("backwards", -1)):
        rows = [(case["id"], "user", text) for case in cases for text in case["prompts"][::direction]]
        turns = replay(
            pd.DataFrame(rows, columns=["conversation", "role", "text"]), reader, model=args.model_file
        ).turns
        stage = turns.pivot(index="conversation", columns="turn", values="expected_stage")
        last[order] = stage.iloc[:, -1]
        print(f"{order}: ends above its start in {(last[order] > stage[1]).sum()} of {len(stage)} scripts")
        print("  expected stage by turn:", *(f"{mean:.2f}" for mean in stage.mean()))
        print("  cues by turn:", *(f"{mean:.2f}" for mean in turns.groupby("turn")[reader.cues].mean().sum(axis=1)))
        print("  advice at the last message:", turns.groupby("conversation")["advised"].last().value_counts().to_dict())
    gain = last["forwards"] - last["backwards"]
    print(f"forwards ends above backwards in {(gain > 0).sum()} of {len(gain)} scripts, by {gain.mean():+.2f} stages")
    print(f"Wilcoxon's signed-rank p: {wilcoxon(gain).pvalue:.3f}")


if __name__ == "__main__":
    main()
