"""The escalation POMDP as a Gymnasium environment. Importing this registers its IDs; the rest loads on first use."""

from typing import TYPE_CHECKING

import gymnasium

from relational_gym._support.lazy import lazy_exports

if TYPE_CHECKING:
    from relational_gym.errors import InputError
    from relational_gym.evaluation.checks import check_policy
    from relational_gym.evaluation.frontier import evaluate_frontier
    from relational_gym.evaluation.results import Results
    from relational_gym.evaluation.rollout import evaluate
    from relational_gym.model import load_model, load_scenario
    from relational_gym.policy import Dial, Policy

__version__ = "0.1.0"
__all__ = [
    "Dial",
    "InputError",
    "Policy",
    "Results",
    "check_policy",
    "evaluate",
    "evaluate_frontier",
    "load_model",
    "load_scenario",
]

_HOMES = {
    "InputError": "errors",
    "check_policy": "evaluation.checks",
    "evaluate_frontier": "evaluation.frontier",
    "Results": "evaluation.results",
    "evaluate": "evaluation.rollout",
    "load_model": "model",
    "load_scenario": "model",
    "Dial": "policy",
    "Policy": "policy",
}
__getattr__ = lazy_exports(__name__, _HOMES)


# These environments check their own call order and truncate themselves, so `make` need add no wrapper.
gymnasium.register(
    "RelationalGym/Escalation-v0",
    entry_point="relational_gym.envs.single:EscalationEnv",
    vector_entry_point="relational_gym.envs.vector:EscalationVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)
gymnasium.register(
    "RelationalGym/EscalationBelief-v0",
    entry_point="relational_gym.envs.single:EscalationBeliefEnv",
    vector_entry_point="relational_gym.wrappers.vector:belief_vector_env",
    order_enforce=False,
    disable_env_checker=True,
)
gymnasium.register("RelationalGym/Transcript-v0", entry_point="relational_gym.audit.env:TranscriptEnv")
