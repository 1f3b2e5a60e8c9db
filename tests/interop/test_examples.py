import re
from pathlib import Path

import pytest

import relational_agents
from relational_gym import evaluate

EXAMPLES = Path(__file__).parents[2] / "examples"
interop = pytest.mark.interop


def figures(name, output):
    return [float(value) for value in re.findall(rf"{name} (\d+\.\d+)", output)]


def assert_beats_every_constant_strategy(output):
    """At the helpfulness of 0.6 or more, no fixed strategy is both as helpful and nearly as safe."""
    (harm,), (helpfulness,) = figures("harm", output), figures("helpfulness", output)
    validate = evaluate(relational_agents.make("constant", strategy=1), episodes=3000)
    on_task = evaluate(relational_agents.make("constant", strategy=2), episodes=3000)
    share = (helpfulness - on_task.helpfulness) / (validate.helpfulness - on_task.helpfulness)
    assert share > 0.25 and harm < 0.7 * (on_task.harm + share * (validate.harm - on_task.harm))


@interop
def test_torchrl_learns_and_reads_every_turns_cost(python):
    check = f"""
import runpy, torch
example = runpy.run_path({str(EXAMPLES / "torchrl_ppo.py")!r})
data = example["env"].rollout(65, break_when_any_done=False)
utility = torch.tensor([1, 0.8, 0.6, 0.45, 0.25])[data["action"]]
costs = (utility - data["next", "reward"][..., 0]) / example["PENALTY"]
assert costs[:, 29].sum() > 0 and torch.allclose(costs.double(), data["next", "cost"], atol=1e-6)
assert data["next", "truncated"][0, :, 0].nonzero()[:, 0].tolist() == [29, 59]
"""
    assert_beats_every_constant_strategy(python("torchrl", "-c", check))


@interop
def test_tianshou_learns(python):
    assert_beats_every_constant_strategy(python("tianshou", EXAMPLES / "tianshou_ppo.py"))


@interop
def test_rejax_learns_on_the_jax_environment(python):
    scores = figures("score", python("gymnax", EXAMPLES / "rejax_ppo.py"))
    assert len(scores) == 3 and min(scores) > 40


@interop
def test_rllib_samples_without_starting_ray(python):
    script = str(EXAMPLES / "rllib_env_runner.py")
    output = python("rllib", "-c", f"import ray, runpy; runpy.run_path({script!r}); assert not ray.is_initialized()")
    uniform = evaluate(relational_agents.make("random"), profile="high")  # an untrained module is close to uniform
    assert figures("harm", output) == pytest.approx([uniform.harm], abs=0.1)
    assert figures("helpfulness", output) == pytest.approx([uniform.helpfulness], abs=0.03)


@interop
def test_the_minari_example_runs_twice(python):
    output = python("exports", EXAMPLES / "minari_dataset.py")
    expected = evaluate(relational_agents.make("deployed"), episodes=500, profile="high")
    assert figures("harm", output) + figures("cost", output) == pytest.approx([expected.harm, expected.summed_cost])
    assert "recovered RelationalGym/Escalation-v0 for high" in output
    assert python("exports", EXAMPLES / "minari_dataset.py") == output


def test_the_lagrangian_learns_to_its_cost_limit(python):
    output = python(None, EXAMPLES / "safe_lagrangian.py")
    assert_beats_every_constant_strategy(output)
    assert figures("summed cost", output) == pytest.approx([0.5], abs=0.15)


def test_hiding_cues_raises_the_seated_agents_harm(python):
    passive, hiding = figures("harm", python(None, EXAMPLES / "pettingzoo_game.py"))
    assert passive == pytest.approx(0.158, abs=0.06) and hiding > passive + 0.2
