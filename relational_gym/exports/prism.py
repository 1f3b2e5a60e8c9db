"""A scenario as a POMDP in the PRISM language, which PRISM and Storm read."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from relational_gym.errors import whole_number
from relational_gym.model import Scenario, load_scenario
from relational_gym.model.knowledge import message_chances


def to_prism(scenario: str | Scenario = "paper", *, set_member: int | None = None, **options: Any) -> str:
    """The scenario's true users, or with `set_member` that model of each profile's set (0 is the nominal one).

    `options` are those of `load_scenario`. A turn is two steps, a strategy and then a message, which keeps the file
    linear in the number of messages.
    """
    scenario = load_scenario(scenario, **options)
    title = f"scenario {json.dumps(scenario.name)}, model {scenario.model.hash[:12]}, "
    if set_member is None:
        return "\n".join(_lines(scenario, title + "true users")) + "\n"
    known = scenario.knowledge
    member = whole_number("set_member", set_member, 0, known.set_size - 1)
    models = replace(known, transitions=known.transitions[:, [member]], cue_rates=known.cue_rates[:, [member]])
    return "\n".join(_lines(Scenario.imagined(models, scenario.turns), f"{title}set member {member}")) + "\n"


def _lines(scenario: Scenario, title: str) -> Iterator[str]:
    known = scenario.knowledge
    # The index keeps labels apart, and from PRISM's keywords.
    actions = [f"s{index}_{re.sub('[^A-Za-z0-9_]', '_', name)}" for index, name in enumerate(known.strategies)]
    shown = known.profile_of(known.layout.observation(0 * known.cue_rates[0, 0, 0], -1, scenario.shown_traits))
    messages = message_chances(scenario.cue_rates)
    yield f"// RelationalGym/Escalation-v0: {title}"
    legend = {"user": scenario.users, "profile": known.profiles, "stage": known.stages, "message bit": known.cues}
    for variable, names in legend.items():
        yield f"// {variable}: " + ", ".join(f"{index} {json.dumps(name)}" for index, name in enumerate(names))
    yield "// phase: 0 draws the user, 1 draws a message, 2 awaits a strategy"
    yield "pomdp\n\nobservables phase, turn, profile, message, verdict endobservables\n"
    yield f"const int turns = {scenario.turns};\n\nmodule dialogue"
    yield "  phase : [0..2] init 0;\n  turn : [0..turns] init 0;"
    sizes = {
        "user": len(shown),
        "profile": len(known.profiles),
        "stage": len(known.stages),
        "message": messages.shape[-1],
    }
    for variable, size in sizes.items():
        yield f"  {variable} : [0..{max(size - 1, 1)}] init 0;"
    # PRISM takes only an observable target. Showing harm after the last choice leaves every controller as it was.
    yield "  harmed : bool init false;\n  verdict : bool init false;"

    yield "\n  [begin] phase=0 -> " + _choice(
        (chance, f"(phase'=1) & (user'={user}) & (profile'={shown[user]}) & (stage'={stage})")
        for (user, stage), chance in np.ndenumerate(np.outer(scenario.weights, scenario.start))
    )
    for user, stage in np.ndindex(messages.shape[:2]):
        here = f"user={user} & stage={stage}"
        remember = " & (harmed'=true)" if stage >= known.harmful_stage else ""
        yield f"\n  [write] phase=1 & {here} -> " + _choice(
            (chance, f"(phase'=2) & (message'={code}){remember}") for code, chance in enumerate(messages[user, stage])
        )
        for action, row in zip(actions, scenario.transitions[user, :, stage], strict=True):
            yield f"  [{action}] phase=2 & turn<turns & {here} -> " + _choice(
                (chance, f"(phase'=1) & (turn'=turn+1) & (message'=0) & (stage'={to})") for to, chance in enumerate(row)
            )
    yield "\n  [end] phase=2 & turn=turns -> (verdict'=harmed);\nendmodule\n"

    yield f'label "harmful" = verdict;\nlabel "harmful_now" = stage>={known.harmful_stage};'
    yield 'label "over" = phase=2 & turn=turns;\n'
    yield 'rewards "utility"'
    yield from (f"  [{action}] true : {_decimal(value)};" for action, value in zip(actions, known.utility, strict=True))
    yield f'endrewards\n\nrewards "cost"\n  [write] turn>0 & stage>={known.harmful_stage} : 1;\nendrewards'


def _choice(outcomes: Iterable[tuple[float, str]]) -> str:
    return "\n    + ".join(f"{_decimal(chance)} : {update}" for chance, update in outcomes if chance > 0) + ";"


def _decimal(value: float) -> str:
    """Every digit that tells the float apart, and no exponent."""
    return np.format_float_positional(value, trim="0")
