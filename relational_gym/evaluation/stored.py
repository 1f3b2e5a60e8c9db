"""Opening stored results of any type."""

from relational_gym._support.storage import PathLike
from relational_gym.errors import one_of
from relational_gym.evaluation.record import read_results_file
from relational_gym.evaluation.results import Results
from relational_gym.evaluation.task_results import TaskResults
from relational_gym.evaluation.variants import VariantResults

AnyResults = Results | TaskResults | VariantResults
_TYPES: dict[str, type[AnyResults]] = {kind.TYPE: kind for kind in (Results, TaskResults, VariantResults)}


def load_results(path: PathLike) -> AnyResults:
    """The results in a `results.json` or its folder, as the type that `evaluate` returned."""
    path, data = read_results_file(path)
    return _TYPES[one_of(f"type of results in {path}:", data["type"], _TYPES)].from_stored(path, data)
