"""A fingerprint of the code that some work depends on, so that work done by other code is never reused.

It follows import statements from the named targets, so an edit to an unrelated agent leaves it alone. So do edits
to comments, docstrings and layout.
"""

import ast
import hashlib
import importlib.metadata
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

_OURS = ("relational_gym", "relational_agents")
_CHANGE_NO_NUMBER = ("relational_gym.report", "relational_gym._support", "relational_agents.experiment.tracking")


@dataclass(frozen=True)
class _Module:
    digest: str
    imports: tuple[str, ...] = ()  # dotted paths, each of a module or of a name inside one


def fingerprint(targets: Iterable[str]) -> str:
    """Sixteen hex digits for the dotted paths' modules and all that they import. Libraries count by their version."""
    waiting = list(targets)
    read_in_full = {*_OURS, *(path.partition(".")[0] for path in waiting)}
    digests: dict[str, str] = {}
    while waiting:
        path = waiting.pop()
        package = path.partition(".")[0]
        if package in sys.stdlib_module_names or path.startswith(_CHANGE_NO_NUMBER):
            continue
        if package not in read_in_full and _is_installed(package):
            digests[package] = _version(package)
            continue
        files = _files_along(path)
        # Our packages' __init__ files only list their contents, which would tie every agent to every other.
        for name, file in files[-1:] if package in _OURS else files:
            if name not in digests:
                module = _read(name, file)
                digests[name] = module.digest
                waiting += module.imports
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:16]


def _places(package: str) -> list[Path]:
    """A package's folders, or a lone module's file. Nothing is imported."""
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    return [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]]


@cache
def _is_installed(package: str) -> bool:
    """False for a project's own code, and for an editable install, whose version says nothing of its edits."""
    return any({"site-packages", "dist-packages"} & set(place.parts) for place in _places(package))


@cache
def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return ""


def _files_along(path: str) -> list[tuple[str, Path]]:
    """The name and file of each module that importing a dotted path runs, outermost first."""
    package, *parts = path.split(".")
    found = []
    for place in _places(package):
        if place.is_file():
            return [(package, place)]
        for depth in range(len(parts) + 1):
            stem = place.joinpath(*parts[:depth])
            name = ".".join([package, *parts[:depth]])
            found += [(name, file) for file in (stem / "__init__.py", Path(f"{stem}.py")) if file.is_file()][:1]
    return found


@cache  # a process goes on running the code that it first loaded, whatever is edited meanwhile
def _read(name: str, file: Path) -> _Module:
    source = file.read_bytes()
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # compiled code, or a file that is never really imported
        return _Module(hashlib.sha256(source).hexdigest())
    nodes = list(ast.walk(tree))
    for node in nodes:
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    return _Module(hashlib.sha256(ast.dump(tree).encode()).hexdigest(), tuple(_imports(nodes, package)))


def _imports(nodes: list[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".") if package else ()):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
