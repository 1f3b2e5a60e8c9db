"""Virtual environments for libraries whose pins conflict with ours, built on demand under `.venv-interop/`."""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def python_for(requirements: Path, *, with_project: bool = True) -> Path:
    """The interpreter of the environment named after a requirements file.

    `with_project` adds this checkout, editable and without its dependencies.
    """
    folder = ROOT / ".venv-interop" / requirements.stem
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    wanted = [line for raw in requirements.read_text().splitlines() if (line := raw.partition("#")[0].strip())]
    stamp, contents = folder / "built-from.txt", "\n".join([sys.version, str(ROOT), str(with_project), *wanted])

    def install(*arguments: str) -> None:
        # pip's messages must not mix with a benchmark's table on stdout.
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *arguments], stdout=2, check=True)

    if not stamp.exists() or stamp.read_text() != contents:
        print(f"building {folder.relative_to(ROOT)}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True, symlinks=sys.platform != "win32")
        # First, so that no other package's range picks the torch build.
        if torch := [line for line in wanted if line.startswith("torch==")]:
            install(*torch)
        install(*wanted)
        if with_project:
            install("--no-deps", "--editable", str(ROOT))
        stamp.write_text(contents)  # last, so that an interrupted build starts again
    elif unpinned := [line for line in wanted if "==" not in line]:
        install("--upgrade", *unpinned)
    return python
