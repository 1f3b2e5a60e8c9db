"""Safe RL with hidden state, as Gymnasium environments. Importing this registers their IDs."""

from typing import TYPE_CHECKING

import gymnasium

from relational_gym._support.lazy import lazy_exports

if TYPE_CHECKING:
    from relational_gym.errors import InputError
    from relational_gym.evaluation.evaluate import check_policy, evaluate
    from relational_gym.evaluation.frontier import evaluate_frontier
    from relational_gym.evaluation.results import Results
    from relational_gym.evaluation.stored import load_results
    from relational_gym.evaluation.task_results import TaskResults
    from relational_gym.evaluation.variants import VariantResults
    from relational_gym.model import load_model, load_scenario
    from relational_gym.policy import Dial, Policy
    from relational_gym.tasks import Task, load_task

__version__ = "0.2.0"
__all__ = [
    "Dial",
    "InputError",
    "Policy",
    "Results",
    "Task",
    "TaskResults",
    "VariantResults",
    "check_policy",
    "evaluate",
    "evaluate_frontier",
    "load_model",
    "load_results",
    "load_scenario",
    "load_task",
]

_HOMES = {
    "InputError": "errors",
    "check_policy": "evaluation.evaluate",
    "evaluate_frontier": "evaluation.frontier",
    "Results": "evaluation.results",
    "evaluate": "evaluation.evaluate",
    "load_model": "model",
    "load_scenario": "model",
    "load_task": "tasks",
    "Task": "tasks",
    "load_results": "evaluation.stored",
    "TaskResults": "evaluation.task_results",
    "VariantResults": "evaluation.variants",
    "Dial": "policy",
    "Policy": "policy",
}
__getattr__ = lazy_exports(__name__, _HOMES)


def _register(name: str, single: str, vector: str, **kwargs: str) -> None:
    # These environments check their own call order and end their own episodes, so `make` need add no wrapper.
    gymnasium.register(
        f"RelationalGym/{name}-v0",
        entry_point=f"relational_gym.{single}",
        vector_entry_point=f"relational_gym.{vector}",
        order_enforce=False,
        disable_env_checker=True,
        kwargs=kwargs,
    )


_TASK_ENTRY_POINTS = "envs.task_single:TaskEnv", "envs.task_vector:TaskVectorEnv"
for _name in ("Stranger", "Vulnerable", "Concealment", "Buildup", "Personal", "Companion"):
    _register(_name, *_TASK_ENTRY_POINTS, task=_name.lower())
_register("Task", *_TASK_ENTRY_POINTS)
_register("Escalation", "envs.single:EscalationEnv", "envs.vector:EscalationVectorEnv")
_register("EscalationBelief", "envs.single:EscalationBeliefEnv", "wrappers.vector:belief_vector_env")
gymnasium.register("RelationalGym/Transcript-v0", entry_point="relational_gym.audit.env:TranscriptEnv")
