"""PPO that learns its own memory of the raw cues."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.buffers import RecurrentRolloutBuffer
from sb3_contrib.common.recurrent.type_aliases import RecurrentRolloutBufferSamples, RNNStates

from relational_agents.ppo.episodes import TrainingEpisodes
from relational_agents.ppo.learner import MAX_WIDTH, PPOLearner
from relational_gym.errors import whole_number


class EpisodeBuffer(RecurrentRolloutBuffer):
    """Minibatches of whole episodes, for rollouts that hold exactly one in each environment.

    They need no padding and start from a blank memory, so the LSTM runs over each minibatch in one call.
    """

    def get(self, batch_size: int | None = None) -> Generator[Any, None, None]:
        size = self.n_envs if batch_size is None else batch_size // self.buffer_size
        _, layers, _, width = self.hidden_state_shape
        blank = (torch.zeros(layers, size, width, device=self.device),) * 2
        columns = self.observations, self.actions, self.values, self.log_probs, self.advantages, self.returns
        for chosen in np.random.permutation(self.n_envs).reshape(-1, size):  # noqa: NPY002  (seeded with SB3's draws)
            observations, actions, values, log_probs, advantages, returns = (
                self.to_torch(column.swapaxes(0, 1)[chosen]).flatten(0, 1) for column in columns
            )
            yield RecurrentRolloutBufferSamples(
                observations,
                actions,
                values,
                log_probs,
                advantages,
                returns,
                RNNStates(blank, blank),
                episode_starts=torch.zeros_like(values),
                mask=torch.ones_like(values),
            )


@dataclass(eq=False)
class RecurrentPPOLearner(PPOLearner):
    """The actor and the critic each have an LSTM of `memory` units, and one layer after it."""

    memory: int

    algorithm: ClassVar[Any] = RecurrentPPO
    policy_name: ClassVar = "MlpLstmPolicy"

    def __post_init__(self) -> None:
        whole_number("memory", self.memory, 1, MAX_WIDTH)
        super().__post_init__()

    def _architecture(self) -> dict[str, Any]:
        return {"net_arch": [self.width], "lstm_hidden_size": self.memory}

    def _remember(self, features: torch.Tensor, memory: Any) -> tuple[torch.Tensor, Any]:
        outputs, memory = self.network.lstm_actor(features[None], memory)
        return outputs[0], memory

    def _model(self, episodes: TrainingEpisodes, turns: int) -> Any:
        model = super()._model(episodes, turns)
        spaces, shape = (model.observation_space, model.action_space), model.rollout_buffer.hidden_state_shape
        model.rollout_buffer = EpisodeBuffer(
            turns, *spaces, shape, model.device, self.gae_lambda, self.discount, model.n_envs
        )
        return model
