"""Times one case, in whichever environment it needs: one figure on stdout for each line on stdin."""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable

SLICE = 0.25  # CPU-seconds


def rate(run: Callable[[], int]) -> float:
    """Steps per CPU-second, over all of this process's threads."""
    steps, started = 0, time.process_time()
    while (seconds := time.process_time() - started) < SLICE:
        steps += run()
    return steps / seconds


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries may print
    module, name = sys.argv[1].split(".")
    function = getattr(importlib.import_module(module), name)
    arguments = json.loads(sys.argv[2])
    if module == "stepping":
        run = function(*arguments)
        rate(run)  # compiles, and fills caches
    for line in sys.stdin:
        print(rate(run) if module == "stepping" else function(int(line), *arguments), file=replies, flush=True)


if __name__ == "__main__":
    main()
