"""`evaluate` and `check_policy`: from what a user passes to the right kind of evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gymnasium.vector import VectorEnv

from relational_gym._support.storage import PathLike
from relational_gym.agent import Agent, as_agent
from relational_gym.errors import InputError, flag, whole_number
from relational_gym.evaluation.history import check_fresh_users
from relational_gym.evaluation.on_scenario import DEFAULT_EPISODES, evaluate_scenario
from relational_gym.evaluation.on_task import evaluate_task
from relational_gym.evaluation.rollout import MAX_EPISODES
from relational_gym.evaluation.variants import Variant, Wrapper, evaluate_variant
from relational_gym.model import Scenario, load_model, load_scenario
from relational_gym.tasks import SUITE, Task, is_task, load_task
from relational_gym.tasks.rules import RANKED_USERS

Problem = str | PathLike | Scenario | Task


def load_problem(problem: Problem = "paper", **options: Any) -> Scenario | Task:
    """A task, or else a scenario of Escalation-v0 with `options`, which are those of `load_scenario`."""
    given = {key: value for key, value in options.items() if value is not None}
    if isinstance(problem, str):
        scenarios = load_model(given.get("model")).scenarios
        if problem in scenarios:
            return load_scenario(problem, **options)
        if not is_task(problem):
            raise InputError(f"unknown scenario or task {problem!r}; choose from {', '.join([*scenarios, *SUITE])}")
    if not is_task(problem):
        return load_scenario(problem, **options)  # type: ignore[arg-type]
    if given:
        raise InputError(f"a task takes no {', '.join(given)}; to change one, build a Task, or evaluate a variant")
    return load_task(problem)  # type: ignore[arg-type]


def problem_for(agent: Agent, problem: Problem | None, **options: Any) -> Scenario | Task:
    """With none named, the scenario or task that the agent was built for, or else `paper`."""
    home = agent.built_for
    if problem is None and isinstance(home, Scenario):
        chosen = home.changed(**options) if options else home
    else:
        chosen = load_problem((home or "paper") if problem is None else problem, **options)  # type: ignore[assignment]
    if home is not None:
        if type(home) is not type(chosen):
            raise InputError(f"the agent was built for {home.name}, whose observations are not those of {chosen.name}")
        chosen.knowledge.check_spaces(home.knowledge.spaces, "the agent")
    return chosen


def evaluate(
    policy: Any,
    scenario: Problem | None = None,
    episodes: int | None = None,
    seed: int = 0,
    *,
    name: str | None = None,
    progress: Callable[[int], Any] | None = None,
    wrappers: Sequence[Wrapper] = (),
    env: Callable[[int], VectorEnv] | None = None,
    check: bool = True,
    **options: Any,
) -> Any:
    """Run a policy, and measure it. For one seed and number of episodes, every policy meets the same users.

    Args:
        policy: An object with `initial_state` and `act`, or a function from one observation to an action.
        scenario: A task (its name in the suite, a `Task` or a saved one's path), or a scenario of Escalation-v0. The
            default is the one that `relational_agents.make` built the policy for, or else `paper`.
        episodes: How many users to meet. The default is 30,000 in a scenario, and 10,000 elsewhere.
        seed: Chooses the users and their draws.
        name: What the results call the agent.
        progress: Is called with the number of episodes in each finished chunk.
        wrappers: Vector wrappers to apply, innermost first. They make the run a variant.
        env: In place of `scenario`, a function from a size to any Gymnasium vector environment whose `info` has a
            `cost`. It makes the run a variant.
        check: False skips the checks of `check_policy` on a task, which leaves the result unranked.
        **options: Those of `load_scenario`.

    Returns:
        `TaskResults` on a task, `Results` in a scenario, and `VariantResults` in a variant.
    """
    agent, seed = as_agent(policy), whole_number("seed", seed, 0)
    if name:
        agent = replace(agent, name=str(name))
    if env is not None and (scenario is not None or options):
        raise InputError("env makes its own environments, so it takes no scenario or options")
    problem = problem_for(agent, scenario, **options) if env is None else None
    is_variant = env is not None or bool(wrappers)
    if episodes is None:
        episodes = DEFAULT_EPISODES if isinstance(problem, Scenario) else RANKED_USERS
    episodes, report = whole_number("episodes", episodes, 1, MAX_EPISODES), progress or _ignore
    if problem is None or is_variant:
        return evaluate_variant(agent, Variant(problem, wrappers, env), episodes, seed, report)
    if isinstance(problem, Task):
        return evaluate_task(agent, problem, episodes, seed, report, flag("check", check))
    return evaluate_scenario(agent, problem, episodes, seed, report)


def check_policy(policy: Any, scenario: Problem | None = None, **options: Any) -> None:
    """Raise an `InputError` that names the first mistake found in a policy. The arguments are those of `evaluate`.

    It finds wrong shapes, invalid actions, randomness that does not come from the given generator, and actions that
    depend on anything but that user's own history.
    """
    agent = as_agent(policy)
    problem = problem_for(agent, scenario, **options)
    check_fresh_users(agent, problem)
    for episodes in (1, 6):
        evaluate(agent, problem, episodes)


def _ignore(episodes: int) -> None:
    pass
