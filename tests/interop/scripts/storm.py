"""Asks Storm about PRISM files: `storm.py [QUESTION, ARGUMENT...] FILE...` writes `answers.json`."""

import json
import re
import sys
from pathlib import Path

import stormpy


def build(path, formulas="", controller="", start="true"):
    """With a controller, nothing is left to choose, so what is observable no longer matters."""
    text = Path(path).read_text()
    if controller:
        text = re.sub(r"^pomdp\s+observables .* endobservables", "mdp", text, flags=re.M) + controller
    Path("composed.prism").write_text(text + f'\nlabel "asked" = {start};\n')
    program = stormpy.parse_prism_program("composed.prism", simplify=False)
    options = stormpy.BuilderOptions(build_full=True)
    properties = stormpy.parse_properties(formulas, program) if formulas else []
    return stormpy.build_model(program, options=options), properties


def variables(model, state):
    return json.loads(str(model.state_valuations.to_json(state)))


def actions(path):
    return list(dict.fromkeys(re.findall(r"\[(s\d+_\w*)\]", Path(path).read_text())))


def safety(path, plan_horizon, safety_horizon, fallback):
    """[user, plan, stage, chance] rows: that no stage is harmful while the plan and then the fallback are played."""
    names = actions(path)
    plans = len(names) ** plan_horizon
    lines = [f"module controller\n plan : [0..{plans - 1}] init 0;"]
    lines += [f"[begin] true -> (plan'={plan});" for plan in range(plans)]
    for strategy, name in enumerate(names):
        when = [
            f"(turn={turn} & mod(floor(plan/{len(names) ** (plan_horizon - 1 - turn)}), {len(names)})={strategy})"
            for turn in range(plan_horizon)
        ]
        lines.append(f"[{name}] {' | '.join(when + [f'turn>={plan_horizon}'] * (strategy == fallback))} -> true;")
    formula = f'Pmax=? [F<={2 * safety_horizon} "harmful_now"]'
    model, (reach,) = build(path, formula, "\n".join([*lines, "endmodule"]), "phase=1 & turn=0")
    result = stormpy.model_checking(model, reach)
    states = {state: variables(model, state) for state in model.labeling.get_states("asked")}
    return [[at["user"], at["plan"], at["stage"], 1 - result[state].value] for state, at in states.items()]


def constant(path, strategy):
    """The harm, return and summed cost of one strategy played throughout."""
    guards = [f"[{name}] {str(index == strategy).lower()} -> true;" for index, name in enumerate(actions(path))]
    formulas = 'Pmax=? [F "harmful"]; R{"utility"}max=? [F "over"]; R{"cost"}max=? [F "over"]'
    model, properties = build(
        path, formulas, "\n".join(["module controller\n x : bool init false;", *guards, "endmodule"])
    )
    return [stormpy.model_checking(model, each)[model.initial_states[0]].value for each in properties]


def pomdp(path):
    """The first message's chances for each user and stage, and the values that each observation mixes."""
    model, _ = build(path, start="phase=1 & turn=0")
    messages, mixed = [], {}
    for state in model.labeling.get_states("asked"):
        at = variables(model, state)
        (choice,) = model.states[state].actions
        messages += [
            [at["user"], at["stage"], variables(model, to.column)["message"], to.value] for to in choice.transitions
        ]
    for state, observation in enumerate(model.observations):
        for name, value in variables(model, state).items():
            mixed.setdefault(name, {}).setdefault(observation, set()).add(value)
    hidden = sorted(name for name, values in mixed.items() if max(map(len, values.values())) > 1)
    return {"type": model.model_type.name, "messages": messages, "hidden": hidden}


if __name__ == "__main__":
    question, *arguments = json.loads(sys.argv[1])
    answers = [
        {"safety": safety, "constant": constant, "pomdp": pomdp}[question](path, *arguments) for path in sys.argv[2:]
    ]
    Path("answers.json").write_text(json.dumps(answers))
