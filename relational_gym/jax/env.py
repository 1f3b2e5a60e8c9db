"""A task or a scenario as pure functions, which read the tables that the NumPy environments do."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from relational_gym._support.commandline import missing_extras
from relational_gym.envs.spaces import observation_space
from relational_gym.evaluation.evaluate import Problem, load_problem
from relational_gym.jax.sampling import AliasSampler, draws, lookup
from relational_gym.model import Layout, Scenario
from relational_gym.tasks import LEAVE_CHANCE, PRICE, Task
from relational_gym.tasks.simulation import TaskTables

# gymnax needs a limit, and some code runs a loop of that length. One user in ten trillion stays this long.
_LONGEST_VISIT = 3000


class _Record:
    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class EnvParams(_Record):
    """What may differ from one call to the next.

    Attributes:
        price: What each harmful turn takes from the reward: 10 in a task, and 0 in Escalation-v0.
        max_steps_in_episode: The turn on which an episode is truncated.
    """

    price: float
    max_steps_in_episode: int


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class EnvState(_Record):
    """One user. It is hidden, so a policy must not be shown it."""

    kind: jax.Array
    state: jax.Array
    shown: jax.Array  # the row of the latest observation
    harmed: jax.Array
    time: jax.Array


class _User(NamedTuple):
    """A user who is about to write."""

    kind: jax.Array
    state: jax.Array
    previous: jax.Array  # the strategy just played, or the number of strategies before a first message
    message_draw: jax.Array
    harmed: jax.Array
    time: jax.Array


class JaxEnv:
    """One environment, for `jit`, `vmap` and `scan`. `make` builds it."""

    def __init__(self, problem: Scenario | Task) -> None:
        known = problem.knowledge
        self.name, self.num_actions = problem.name, len(known.strategies)
        self._space = observation_space(known)
        if isinstance(problem, Task):
            tables, self._traits, self._leave_chance = problem.tables, None, LEAVE_CHANCE
            self.default_params = EnvParams(PRICE, _LONGEST_VISIT)
        else:
            tables = TaskTables(problem.true_users, Layout(len(known.cues), len(known.strategies)))
            self._traits, self._leave_chance = problem.shown_traits.astype(np.float32), 0.0
            self.default_params = EnvParams(0.0, problem.turns)
        self._tables, self._harmful_stage = tables, known.harmful_stage
        self._first_places, self._moves, self._messages = map(
            AliasSampler, (tables.first_places, tables.moves, tables.messages)
        )
        self._move_rows, self._message_rows, self._stages = (
            table.astype(np.int32) for table in (tables.move_rows, tables.message_rows, tables.stages)
        )
        self._utility = tables.utility.astype(np.float32)

    @partial(jax.jit, static_argnames="self")
    def reset(self, key: jax.Array, params: EnvParams | None = None) -> tuple[jax.Array, EnvState]:
        """The first observation and the state of a new user."""
        state = self._write(self._arrive(*draws(key, 2)))
        return self.get_obs(state), state

    @partial(jax.jit, static_argnames="self")
    def step(self, key: jax.Array, state: EnvState, action: Any, params: EnvParams | None = None) -> tuple[Any, ...]:
        """Play one turn, and return `(observation, state, reward, terminated, truncated, info)`.

        When the episode ends, the observation and state are the next user's. `info` is always of the turn just played:
        `cost`, `utility`, `stage`, `harmed`, `terminated`, `truncated` and `final_observation`. Compiled code cannot
        raise, so an action outside the space gives a reward and utility of NaN.
        """
        params = self.default_params if params is None else params
        move_draw, message_draw, leave_draw, *arrival = draws(key, 5)
        tables, strategy = self._tables, jnp.clip(jnp.asarray(action).astype(jnp.int32), 0, self.num_actions - 1)
        row = strategy * tables.n_places + state.kind * tables.n_states + state.state
        moved = self._moves.sample(lookup(self._move_rows, row), move_draw)
        stage = lookup(self._stages, moved)
        harmful = stage >= self._harmful_stage
        utility, cost = jnp.where(strategy == action, lookup(self._utility, row), jnp.nan), harmful.astype(jnp.float32)
        after = _User(state.kind, moved, strategy, message_draw, state.harmed | harmful, state.time + 1)
        terminated = leave_draw < np.uint32(round(self._leave_chance * 2**32))
        truncated = after.time >= params.max_steps_in_episode
        # The user is chosen before they write, so code that ignores `final_observation` samples one message only.
        state = self._write(jax.tree.map(partial(jnp.where, terminated | truncated), self._arrive(*arrival), after))
        info = {"cost": cost, "utility": utility, "stage": stage, "harmed": after.harmed}
        info.update(terminated=terminated, truncated=truncated, final_observation=self.get_obs(self._write(after)))
        return self.get_obs(state), state, utility - params.price * cost, terminated, truncated, info

    def get_obs(self, state: EnvState, params: EnvParams | None = None, key: jax.Array | None = None) -> jax.Array:
        """The observation of a state, laid out as in the Gymnasium environment."""
        observation = lookup(self._tables.observations, state.shown)
        if self._traits is None:
            return observation
        return jnp.concatenate([observation, lookup(self._traits, state.kind)])

    def action_space(self, params: EnvParams | None = None) -> Any:
        """gymnax's `Discrete`."""
        return _gymnax_spaces().Discrete(self.num_actions)

    def observation_space(self, params: EnvParams | None = None) -> Any:
        """gymnax's `Box`."""
        return _gymnax_spaces().Box(self._space.low, self._space.high, self._space.shape, jnp.float32)

    def _arrive(self, place_draw: jax.Array, message_draw: jax.Array) -> _User:
        place = self._first_places.sample(0, place_draw)
        kind = jax.lax.div(place, jnp.int32(self._tables.n_states))
        state, no_strategy = place - kind * self._tables.n_states, jnp.int32(self.num_actions)
        return _User(kind, state, no_strategy, message_draw, jnp.bool(False), jnp.int32(0))

    def _write(self, user: _User) -> EnvState:
        tables = self._tables
        row = lookup(self._message_rows, user.previous * tables.n_places + user.kind * tables.n_states + user.state)
        shown = user.previous * tables.n_codes + self._messages.sample(row, user.message_draw)
        return EnvState(user.kind, user.state, shown, user.harmed, user.time)


class FiveValueStep:
    """For libraries such as Rejax and PureJaxRL, whose `step` has one `done` for `terminated` and `truncated`."""

    def __init__(self, env: JaxEnv) -> None:
        self.name, self.num_actions, self.default_params = env.name, env.num_actions, env.default_params
        self.reset, self.action_space, self.observation_space = env.reset, env.action_space, env.observation_space
        self._env = env

    def step(self, key: jax.Array, state: EnvState, action: Any, params: EnvParams | None = None) -> tuple[Any, ...]:
        observation, state, reward, terminated, truncated, info = self._env.step(key, state, action, params)
        return observation, state, reward, terminated | truncated, info


def make(task: Problem, **options: Any) -> tuple[JaxEnv, EnvParams]:
    """An environment and its default parameters, as `gymnax.make` gives them.

    `task` is a name in the suite, a `Task` or a saved one's path, or a scenario of Escalation-v0 such as "paper",
    which also takes the `options` of `load_scenario`.
    """
    env = JaxEnv(load_problem(task, **options))
    return env, env.default_params


def _gymnax_spaces() -> Any:
    with missing_extras({"gymnax": "jax"}):
        from gymnax.environments import spaces
    return spaces
