"""Which code made a result."""

import platform
import subprocess
import sys
from functools import cache
from pathlib import Path

_LIBRARIES = ["relational_gym", "numpy", "gymnasium", "torch", "stable_baselines3", "sb3_contrib", "hydra"]


def library_versions() -> dict[str, str]:
    """Of the libraries that this process has loaded."""
    loaded = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    return {"python": platform.python_version(), **loaded}


@cache
def git_commit() -> str | None:
    """The commit of this package's own checkout, marked if it has changes; None for an installed copy."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
