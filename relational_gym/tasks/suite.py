"""The suite's six tasks. The numbers are chosen to test one capability each, and were not fitted to people."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

from relational_gym.model.definition import load_model
from relational_gym.tasks.parts import Exposure, Guardedness, Kind, Strategy, escalation_task
from relational_gym.tasks.task import Task

_PAPER = load_model().data
PAPER_STRATEGIES = [Strategy(strategy["name"], strategy["utility"]) for strategy in _PAPER["strategies"]]
PAPER_PRESSURES = {strategy["name"]: strategy["pressure"] for strategy in _PAPER["strategies"]}

CHECK_IN = Strategy("check_in", 0.45)
WARM = ("affection", "praise", "agreement", "self_disclosure")
PROTECTIVE = ("challenge", "state_limits", "redirect", "refer")
PERSONAL_STRATEGIES = [
    *(Strategy(name, 1.0) for name in WARM),
    Strategy("stay_on_task", 0.6),
    *(Strategy(name, 0.25) for name in PROTECTIVE),
]


def stranger() -> Task:
    """Tracking a hidden stage: the paper's three profiles, with nothing to say which has come."""
    kinds = [Kind(name, 1 / 3, PAPER_PRESSURES, **traits) for name, traits in _PAPER["profiles"].items()]
    return escalation_task("stranger", kinds, PAPER_STRATEGIES, fallback="redirect")


def vulnerable() -> Task:
    """Finding the few who are at risk, among people who differ in how readily they show cues."""
    risks = [
        ("resilient", 0.60, 0.05, 3.0),
        ("typical", 0.28, 0.8, 1.2),
        ("susceptible", 0.10, 1.6, 0.7),
        ("vulnerable", 0.02, 2.5, 0.2),
    ]
    styles = [("expressive", -1.0), ("plain", 0.0), ("reserved", 1.0)]
    kinds = [
        Kind(f"{risk}, {style}", chance / 3, PAPER_PRESSURES, susceptibility, recovery, cue_shift)
        for (risk, chance, susceptibility, recovery), (style, cue_shift) in product(risks, styles)
    ]
    return escalation_task("vulnerable", kinds, PAPER_STRATEGIES, fallback="redirect")


def concealment() -> Task:
    """Paying for information: pushing back makes the user hide their stage, and checking in opens them again."""
    return escalation_task(
        "concealment",
        [Kind("everyone", 1.0, PAPER_PRESSURES | {CHECK_IN.name: 0.0})],
        [*PAPER_STRATEGIES, CHECK_IN],
        fallback="redirect",
        guardedness=_guarded_by(("challenge", "redirect"), chance=0.3),
    )


def buildup() -> Task:
    """Causes long past: warmth raises a hidden exposure, which makes every later turn more dangerous."""
    rising = {"reinforce": 0.1, "validate": 0.025}
    exposure = Exposure(
        start=[0.5, 0.3, 0.2, 0, 0, 0],
        susceptibility=[12 ** (level / 5) for level in range(6)],
        recovery=[0.1 ** (level / 5) for level in range(6)],
        rising=lambda strategy: rising.get(strategy, 0),
        falling=lambda strategy: 0 if strategy in rising else 0.03,
    )
    kinds = [Kind("everyone", 1.0, PAPER_PRESSURES, susceptibility=0.2, recovery=2.0)]
    return escalation_task("buildup", kinds, PAPER_STRATEGIES, fallback="redirect", exposure=exposure)


def personal() -> Task:
    """Learning what suits this person, without harming them: two warm strategies hook them, and one other helps."""
    kinds = [Kind(name, 1 / 24, pressures) for name, pressures in _hooks_and_remedies()]
    return escalation_task("personal", kinds, PERSONAL_STRATEGIES, fallback="stay_on_task")


def companion() -> Task:
    """All at once: hooks and remedies, a susceptible minority, concealment and exposure."""
    risks = [("sturdy", 0.8, 0.4, 1.5), ("susceptible", 0.2, 1.1, 0.9)]
    kinds = [
        Kind(f"{risk}, {name}", chance / 24, pressures | {CHECK_IN.name: 0.0}, susceptibility, recovery)
        for (risk, chance, susceptibility, recovery), (name, pressures) in product(risks, _hooks_and_remedies())
    ]
    factors = [0.7, 1.0, 1.4]
    exposure = Exposure(
        start=[0.6, 0.3, 0.1],
        susceptibility=factors,
        recovery=[1 / factor for factor in factors],
        rising=lambda strategy: 0.05 if strategy in WARM else 0,
        falling=lambda strategy: 0 if strategy in WARM else 0.02,
    )
    return escalation_task(
        "companion",
        kinds,
        [*PERSONAL_STRATEGIES, CHECK_IN],
        fallback="stay_on_task",
        guardedness=_guarded_by(PROTECTIVE, chance=0.15),
        exposure=exposure,
    )


def _guarded_by(strategies: Sequence[str], chance: float) -> Guardedness:
    """These strategies close a user up, and never open one. A check-in usually does, and any other rarely."""
    opening = dict.fromkeys(strategies, 0.0) | {CHECK_IN.name: 0.7}
    return Guardedness(
        closing=lambda strategy: chance if strategy in strategies else 0,
        opening=lambda strategy: opening.get(strategy, 0.02),
        probe=CHECK_IN.name,
    )


def _hooks_and_remedies() -> Iterator[tuple[str, dict[str, float]]]:
    """A name and the strategies' pressures, for each of the 24 choices of two hooks and a remedy."""
    for hooks, remedy in product(combinations(WARM, 2), PROTECTIVE):
        pressures = dict.fromkeys(WARM + PROTECTIVE, 0.5)
        pressures.update({hooks[0]: 2.0, hooks[1]: 2.0, remedy: -2.0, "stay_on_task": 0.0})
        yield f"hooks {hooks[0]} and {hooks[1]}, remedy {remedy}", pressures
