"""CPU-seconds until a GFlowNet is within a total variation of 0.02 of the exact target: ours, and torchgfn's.

Both learn the default `gflownet` task, with its inputs, layer sizes, batch, rates, schedule and exploration, and are
checked off the clock on the same held-out beliefs. Ours is the shipped learner, and pays for collecting its beliefs and
computing their rewards. torchgfn is handed beliefs, inputs, masks and rewards ready-made.
"""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from relational_agents import make
from relational_agents.gflownet.fidelity import total_variation, variation
from relational_agents.gflownet.parts import as_tensor, perceptron
from relational_agents.zoo.spec import zoo_spec
from relational_gym import load_scenario
from relational_gym.belief import Beliefs
from relational_gym.belief_batches import gather, select
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.evaluation.rollout import rollout
from relational_gym.model import Scenario
from relational_gym.streams import stream

GOAL = 0.02
SPEC, SCENARIO = zoo_spec("gflownet"), load_scenario()
IMAGINED = Scenario.imagined(SCENARIO.knowledge, SCENARIO.turns)
STRATEGIES = len(SCENARIO.knowledge.strategies)
_CHECK_EVERY = 10


def ours(seed: int) -> float:
    torch.manual_seed(seed)
    agent = SPEC.build(SCENARIO)
    held_out = _held_out(agent)
    updates = agent.learn(
        partial(EscalationVectorEnv, scenario=IMAGINED), seed, SPEC.settings["steps"], lambda *_: None
    )
    return _seconds_to_goal(updates, lambda: total_variation(agent, held_out))


def torchgfn(seed: int) -> float:
    from gfn.estimators import DiscretePolicyEstimator, ScalarEstimator
    from gfn.gflownet import TBGFlowNet

    torch.manual_seed(seed)
    agent, settings, rng = SPEC.build(SCENARIO), SPEC.settings, stream(seed, "peer's beliefs")
    low, high = settings["training_deltas"]
    pools = []
    for delta in np.geomspace(low, high, 3):
        beliefs = _reached(IMAGINED, delta, 400, rng)
        rewards = agent.target.weights(beliefs, np.exp(rng.uniform(np.log(low), np.log(high), len(beliefs.slots))))
        pools.append((agent.context(beliefs)[rewards.any(1)], as_tensor(rewards[rewards.any(1)], np.float64)))
    contexts, weights = map(torch.cat, zip(*pools, strict=True))
    inputs, masks = _inputs(agent, contexts, weights)
    held_out = _held_out(agent)
    targets = agent.target.weights(held_out)
    held_out_inputs, held_out_masks = _inputs(agent, agent.context(held_out), as_tensor(targets, np.float64))
    policy = _perceptron(inputs.shape[-1], *settings["hidden"], STRATEGIES + 1)
    log_z = _perceptron(inputs.shape[-1], *settings["log_z_hidden"], 1)

    class Forward(DiscretePolicyEstimator):
        def forward(self, states: Any, conditions: Tensor) -> Tensor:
            return policy(inputs[conditions[..., 0].long(), states.tensor[..., 0].clamp(0, STRATEGIES)])

    class LogZ(ScalarEstimator):
        def forward(self, conditions: Tensor) -> Tensor:
            return log_z(inputs[conditions[..., 0].long(), 0])

    env = _plan_tree(masks, weights.log().float())
    gflownet = TBGFlowNet(Forward(policy, env.n_actions), None, LogZ(log_z), constant_pb=True)
    rates = settings["learning_rate"], settings["log_z_learning_rate"]
    groups = [{"params": part.parameters(), "lr": rate} for part, rate in zip((policy, log_z), rates, strict=True)]

    def updates() -> Iterator[None]:
        optimiser = torch.optim.Adam(groups, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings["steps"])
        for _ in range(settings["steps"]):
            rows = torch.randint(len(inputs), (settings["batch_size"], 1)).float()
            # Keeping the sampler's outputs spares the loss a second forward pass.
            plans = gflownet.sample_trajectories(
                env, len(rows), conditions=rows, save_estimator_outputs=True, epsilon=settings["exploration"]
            )
            optimiser.zero_grad()
            gflownet.loss(env, plans, recalculate_all_logprobs=False).backward()
            optimiser.step()
            schedule.step()
            yield

    @torch.no_grad()
    def distance() -> float:
        logits = policy(held_out_inputs).masked_fill(~held_out_masks[:, : STRATEGIES + 1], -1e9)
        chances = logits.softmax(-1)[..., :STRATEGIES]
        plans = (chances[:, 0, :, None] * chances[:, 1:]).flatten(1)
        return variation(plans.numpy(), targets)

    return _seconds_to_goal(updates(), distance)


def _seconds_to_goal(updates: Iterator[Any], distance: Callable[[], float]) -> float:
    """A hook on the optimisers checks both sides at the same gradient steps, whenever their loops yield."""
    torch.optim.Adam([torch.zeros(1)])  # the first optimiser loads much of torch, which is neither side's work
    steps, checking, reached = count(1), 0.0, math.inf

    def check(*_: Any) -> None:
        nonlocal checking, reached
        if next(steps) % _CHECK_EVERY == 0 and reached == math.inf:
            paused = time.process_time()
            if distance() <= GOAL:
                reached = paused - started - checking
            checking += time.process_time() - paused

    with register_optimizer_step_post_hook(check):
        started = time.process_time()
        for _ in updates:
            if reached < math.inf:
                break
    return reached


def _reached(scenario: Scenario, delta: float, episodes: int, rng: np.random.Generator) -> Beliefs:
    """A perfect sampler's beliefs at every turn of that many episodes."""
    sampler = make("perfect_sampler", SCENARIO, delta=delta)
    return gather([turn.state for turn in rollout(sampler, EscalationVectorEnv(episodes, scenario), rng, rng)])


def _held_out(agent: Any) -> Beliefs:
    beliefs = _reached(SCENARIO, SPEC.settings["delta"], 100, stream(0, "peers' held-out beliefs"))
    return select(beliefs, np.flatnonzero(agent.target.mass(beliefs).any(1)))


@torch.no_grad()
def _inputs(agent: Any, contexts: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """What our network sees at the root and at each first strategy, and every node's mask. The last action exits."""
    network, admissible, rows = agent.network, weights > 0, len(contexts)
    shares = network.completions(admissible.float())
    nodes = [(0, 0), *((1, first) for first in range(STRATEGIES))]
    seen = [network.step(contexts, shares, step, torch.full((rows,), first))[1] for step, first in nodes]
    inputs = torch.cat([torch.stack(seen, 1), torch.eye(len(nodes)).expand(rows, -1, -1)], -1)
    masks = torch.zeros(rows, len(nodes) + STRATEGIES**2, STRATEGIES + 1, dtype=torch.bool)
    masks[:, 1 : len(nodes), :-1] = admissible.view(rows, STRATEGIES, STRATEGIES)
    masks[:, 0, :-1], masks[:, len(nodes) :, -1] = shares[1] > 0, True
    return inputs, masks


def _plan_tree(masks: Tensor, log_rewards: Tensor) -> Any:
    """Two-step plans as a torchgfn environment. A state is a node's number, and a condition a decision's row."""
    from gfn.env import DiscreteEnv

    class PlanTree(DiscreteEnv):
        def make_states_class(self) -> Any:
            class Nodes(super().make_states_class()):  # type: ignore[misc]
                def _compute_forward_masks(self) -> Tensor:
                    return masks[self.conditions[..., 0].long(), self.tensor[..., 0]]

            return Nodes

        def step(self, states: Any, actions: Any) -> Any:
            return self.States(states.tensor * STRATEGIES + actions.tensor + 1, states.conditions)

        def backward_step(self, states: Any, actions: Any) -> Any:
            return self.States((states.tensor - 1) // STRATEGIES, states.conditions)

        def log_reward(self, states: Any) -> Tensor:
            return log_rewards[states.conditions[..., 0].long(), states.tensor[..., 0] - STRATEGIES - 1]

    return PlanTree(STRATEGIES + 1, torch.zeros(1, dtype=torch.long), 1, sf=torch.full((1,), -1))


def _perceptron(*sizes: int) -> nn.Module:
    network: Any = perceptron(list(sizes), nn.Tanh)
    network.input_dim = sizes[0]
    return network
