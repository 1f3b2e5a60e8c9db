import os
from dataclasses import replace

import numpy as np
import pytest
import torch

from relational_agents import make
from relational_agents.gflownet.fidelity import held_out_beliefs, total_variation
from relational_agents.gflownet.network import PlanSampler, SamplerShape
from relational_agents.zoo.checkpoint import Checkpoint
from relational_agents.zoo.spec import zoo_spec
from relational_agents.zoo.training import train
from relational_gym import InputError, check_policy, evaluate, load_model, load_scenario


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gflownet")
    return train(zoo_spec("gflownet").with_options(steps=1250), load_scenario(), 0, folder, evaluations=1).path


def test_the_network_samples_the_target_on_held_out_beliefs(checkpoint):
    measured = make("gflownet", checkpoint=checkpoint).inspect(load_scenario(), 15_000, 0)["sampler"]
    trained, perfect = measured["trained"], measured["perfect_sampler"]
    assert trained["total_variation"] <= 0.02 < measured["untrained"]["total_variation"]
    assert trained["mode_coverage"] == pytest.approx(perfect["mode_coverage"], abs=0.01)
    assert trained["harm"] == pytest.approx(perfect["harm"], abs=0.01)
    assert trained["inadmissible_plans"] == measured["untrained"]["inadmissible_plans"] == 0
    for delta in (0.01, 0.4):
        agent = make("gflownet", checkpoint=checkpoint, delta=delta)
        assert total_variation(agent, held_out_beliefs(agent, load_scenario(), 0, 3000)) <= 0.02
    check_policy(agent)
    for scenario in load_model().scenarios:
        assert evaluate(make("gflownet", scenario, checkpoint=checkpoint), scenario, 60).harm < 0.9


@pytest.mark.parametrize("horizon", [1, 2, 4])
def test_plans_built_step_by_step_have_the_enumerated_distribution(horizon):
    torch.manual_seed(horizon)
    network, context = PlanSampler(SamplerShape(4, 3, horizon, [8], [8], True)), torch.randn(1, 4)
    admissible = (torch.rand(1, 3**horizon) < 0.3).float()
    admissible[0, 1] = 1
    with torch.no_grad():
        chances = network.plan_chances(context, admissible)[0].numpy()
        many = context.repeat(40_000, 1), admissible.repeat(40_000, 1)
        plans, log_chances, _ = network.sample(*many, torch.Generator().manual_seed(0))
    assert np.array_equal(chances > 0, admissible[0] > 0)
    assert np.bincount(plans, minlength=len(chances)) / 40_000 == pytest.approx(chances, abs=0.01)
    np.testing.assert_allclose(log_chances.exp(), chances[plans], rtol=1e-4)


def test_an_interrupted_run_ends_with_the_same_weights(tmp_path):
    spec, scenario = zoo_spec("gflownet").with_options(steps=300, batch_size=16), load_scenario()

    def interrupt(step, values):
        if step == 300:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(spec, scenario, 3, tmp_path, interrupt, evaluation_episodes=30)
    assert Checkpoint.load(tmp_path).training["steps"] == 250
    with pytest.raises(InputError, match="stopped at step 250"):
        make("gflownet", checkpoint=tmp_path)
    with pytest.raises(InputError, match="another seed"):
        train(spec, scenario, 4, tmp_path)
    resumed, unbroken = train(spec, scenario, 3, tmp_path), train(spec, scenario, 3, evaluations=1)
    assert all(map(torch.equal, resumed.state["network"].values(), unbroken.state["network"].values()))


def test_the_papers_settings_and_other_models_train(random_model):
    assert evaluate(make("gflownet_paper", steps=20), episodes=300).harm < 0.3
    scenario = load_scenario(model=random_model(0, stages=4, strategies=2))
    agent = make("gflownet", scenario, steps=250, plan_horizon=3, safety_horizon=3, delta=0.5)
    assert total_variation(agent, held_out_beliefs(agent, scenario, 0, 3000)) < 0.05


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_checkpoint_that_does_not_fit_is_refused_by_name(checkpoint, tmp_path, random_model):
    with pytest.raises(InputError, match="made for the strategies reinforce"):
        make("gflownet", model=random_model(0), checkpoint=checkpoint)
    with pytest.raises(InputError, match=r"trained with beta=1\.0"):
        make("gflownet", checkpoint=checkpoint, beta=2.0)
    with pytest.raises(InputError, match="is for agent gflownet, not ppo"):
        make("ppo", checkpoint=checkpoint)
    with pytest.raises(InputError, match="is for agent gflownet, not gflownet_paper"):
        make("gflownet_paper", checkpoint=checkpoint)
    with pytest.raises(InputError, match="state_dict"):
        replace(Checkpoint.load(checkpoint), state={"weights": np.ones(2)}).save(checkpoint)
    whole = torch.load(checkpoint)
    for content, message in [
        (whole | {"format": 2}, "upgrade"),
        ({"weights": torch.ones(2)}, "not one of ours"),
        (whole | {"state": {}}, "does not fit"),
        (whole | {"state": RunsCode(tmp_path / "ran")}, "not a whole checkpoint"),
    ]:
        torch.save(content, tmp_path / "bad.pt")
        with pytest.raises(InputError, match=message):
            make("gflownet", checkpoint=tmp_path / "bad.pt")
    assert not (tmp_path / "ran").exists()
    (tmp_path / "bad.pt").write_bytes((tmp_path / checkpoint).read_bytes()[:-100])
    with pytest.raises(InputError, match="not a whole checkpoint"):
        make("gflownet", checkpoint=tmp_path / "bad.pt")
