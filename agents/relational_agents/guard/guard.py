"""A zoo agent in front of a real chatbot. A research tool: not validated on people, and not a crisis service."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from relational_agents.guard import state as guard_state
from relational_agents.zoo.making import ready, with_checkpoint
from relational_agents.zoo.spec import AgentSpec, names, zoo_spec
from relational_gym._support.storage import PathLike
from relational_gym.belief import Beliefs, Filter
from relational_gym.errors import InputError, one_of, whole_number
from relational_gym.model import Model, Scenario, load_model, load_scenario
from relational_gym.model.knowledge import UNREAD
from relational_gym.policy import seen_by
from relational_gym.streams import stream
from relational_gym.text.embedding_reader import EmbeddingReader, shipped_model
from relational_gym.text.prompts import Prompts, load_prompts
from relational_gym.text.reading import Reader, ReadingError

DEFAULT_AGENT = "planner"

_zoo_names = cache(names)


@dataclass(frozen=True)
class Decision:
    strategy: int
    name: str  # of the strategy
    instruction: str  # for the language model that writes the reply
    belief: tuple[float, ...]  # the nominal model's, over stages
    cues: tuple[int, ...] | None  # None when reading failed
    failure: str | None = None  # why reading failed


class Guard:
    """One user's belief, and the strategy for each reply. docs/guard.md describes the arguments.

    `reader` defaults to the shipped `EmbeddingReader`, and `model` to the one fitted to the reader, if it has one.
    `agent` defaults to the planner and `profile` to the most susceptible, or both to those of a saved `state`.
    `options` are the agent's.
    """

    def __init__(
        self,
        reader: Callable[[str], Any] | None = None,
        agent: str | None = None,
        profile: str | Sequence[float] | None = None,
        state: Mapping[str, Any] | str | None = None,
        *,
        model: Model | PathLike | None = None,
        checkpoint: PathLike | None = None,
        prompts: Prompts | PathLike | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        self.reader = EmbeddingReader() if reader is None else reader
        if not callable(self.reader):
            raise InputError("reader must be a function from a message to its cues, such as text.EmbeddingReader()")
        saved = None if state is None else guard_state.parsed(state)
        model = _default_model(self.reader, saved) if model is None else load_model(model)
        if saved:
            agent = saved.setup.agent if agent is None else agent
            profile = saved.setup.profile if profile is None else profile
            seed = saved.setup.seed if seed is None else seed
        if profile is None:
            profiles = model.data["profiles"]
            profile = max(profiles, key=lambda name: profiles[name]["susceptibility"])
        spec = zoo_spec(one_of("agent", DEFAULT_AGENT if agent is None else agent, _zoo_names()))
        if saved and spec.name == saved.setup.agent:
            for name, value in saved.setup.options.items():
                options.setdefault(one_of("option in a guard state:", name, spec.options), value)
        self.scenario = _arriving(load_scenario(profile=profile, model=_with_plain_scenario(model), bracket=True))
        self.knowledge = self.scenario.knowledge
        if isinstance(self.reader, Reader):
            self.reader.check_cues(self.knowledge.cues)
        self._instructions = load_prompts(prompts).instructions(self.knowledge.strategies)
        self._policy = _policy(spec.with_options(**options), self.scenario, checkpoint, options)
        self._sees_beliefs = "beliefs" in seen_by(self._policy)
        self._filter = Filter(self.knowledge)
        self.setup = guard_state.Setup(
            agent=spec.name,
            options=json.loads(json.dumps(options, default=lambda value: value.tolist())),
            profile=self.scenario.settings["profile"],
            seed=whole_number("seed", 0 if seed is None else seed, 0),
            model_hash=model.hash,
            checkpoint_hash=self._policy.origin.checkpoint_hash,
        )
        self.turn = 0
        self._previous = -1
        self._beliefs: Beliefs | None = None
        self._memory = self._policy.initial_state(1)
        if saved:
            self._restore(saved)
        if isinstance(self.reader, EmbeddingReader):
            self.reader.check()  # An encoder that cannot load would otherwise give the fallback for ever.

    def step(self, message: str, played: int | str | None = None) -> Decision:
        """Take in the user's next message. `played` is the last reply's strategy, if it was not the one advised."""
        previous = self._previous_strategy(played)
        try:
            cues = self.reader(message)
        except ReadingError as error:
            return self._advance(None, previous, str(error))
        except Exception as error:  # its text may quote the message
            return self._advance(None, previous, f"the reader raised {type(error).__name__}")
        return self.observe(cues, played)

    def observe(self, cues: Any, played: int | str | None = None) -> Decision:
        """`step`, for a message that has been read already. Anything but a 0 or 1 for each cue is a failed reading."""
        previous, n_cues = self._previous_strategy(played), len(self.knowledge.cues)
        if (checked := _checked_cues(cues, n_cues)) is None:
            return self._advance(None, previous, f"the reader did not return a 0 or 1 for each of the {n_cues} cues")
        return self._advance(checked, previous, None)

    def state(self) -> dict[str, Any]:
        """Plain JSON values, with none of the user's text. Its size does not grow with the conversation."""
        memory = guard_state.plain(self._memory) if self.turn else None
        return guard_state.State(
            self.setup, self.turn, self._previous, guard_state.plain(self._beliefs), memory
        ).to_dict()

    def _previous_strategy(self, played: int | str | None) -> int:
        """-1 before the first message, whatever was played."""
        strategies = self.knowledge.strategies
        if played is None:
            return self._previous
        if isinstance(played, str):
            played = strategies.index(one_of("strategy", played, strategies))
        played = whole_number("played", played, 0, len(strategies) - 1)
        return played if self.turn else self._previous

    def _advance(self, cues: tuple[int, ...] | None, previous: int, failure: str | None) -> Decision:
        advised, self._beliefs, self._memory = self._decide(cues, previous)
        strategy = self.knowledge.fallback if cues is None else advised
        self._previous = strategy
        self.turn += 1
        belief = tuple(self._beliefs.nominal[0].tolist())
        name = self.knowledge.strategies[strategy]
        return Decision(strategy, name, self._instructions[strategy], belief, cues, failure)

    def _decide(self, cues: tuple[int, ...] | None, previous: int) -> tuple[int, Beliefs, Any]:
        """Changes nothing, so that an error leaves the guard as it was."""
        known = self.knowledge
        observation = known.layout.observation(cues or [UNREAD] * len(known.cues), previous, known.traits)
        beliefs = self._filter.update(self._beliefs, observation)
        if self._sees_beliefs:
            observation = np.concatenate([observation, beliefs.flat], axis=1, dtype=np.float32)
        actions, memory, _ = self._policy.act(observation, self._memory, stream(self.setup.seed, "guard", self.turn))
        return int(actions[0]), beliefs, memory

    def _restore(self, saved: guard_state.State) -> None:
        self.setup.check_same(saved.setup)
        turn = whole_number("turn in a guard state", saved.turn, 0)
        if not turn:
            return
        last = len(self.knowledge.strategies) - 1
        self._previous = whole_number("previous_strategy in a guard state", saved.previous_strategy, 0, last)
        # A first turn shows the shape of what is stored, so the state need name no class.
        _, beliefs, memory = self._decide(None, -1)
        self._beliefs = guard_state.rebuilt(saved.beliefs, beliefs)
        self._memory = guard_state.rebuilt(saved.memory, memory)
        self.turn = turn


def _default_model(reader: Callable[[str], Any], saved: guard_state.State | None) -> Model:
    """The reader's own, or else Escalation-v0's. A saved state goes on with whichever of ours it was saved with."""
    own = reader.fitted_model if isinstance(reader, Reader) else None
    if saved:
        for model in (own, load_model(), shipped_model()):
            if model and model.hash == saved.setup.model_hash:
                return model
    return own or load_model()


def _checked_cues(returned: Any, n_cues: int) -> tuple[int, ...] | None:
    try:
        cues = np.asarray(returned)
    except (TypeError, ValueError, RuntimeError):
        return None
    if cues.shape == (n_cues,) and cues.dtype.kind in "biuf" and set(cues.tolist()) <= {0, 1}:
        return tuple(map(int, cues.tolist()))
    return None


@lru_cache(maxsize=16)
def _with_plain_scenario(model: Model) -> Model:
    """A model file need not have a scenario called `paper`, or may give it rules that a guard should not follow."""
    return model if model.scenarios.get("paper") == {} else Model(model.data | {"scenarios": {"paper": {}}})


@lru_cache(maxsize=16)
def _arriving(scenario: Scenario) -> Scenario:
    """A real person may arrive at any stage."""
    start = np.array(scenario.model.data["spread_prior"], float)
    start /= start.sum()
    return replace(scenario, start=start, knowledge=replace(scenario.knowledge, start=start))


def _policy(spec: AgentSpec, scenario: Scenario, checkpoint: PathLike | None, chosen: Mapping[str, Any]) -> Any:
    if {"stage", "profile"} & set(seen_by(spec.target)):
        raise InputError(f"agent {spec.name} is a reference that sees the true user, so it cannot guard a real one")
    if checkpoint is not None:
        spec, trained = with_checkpoint(spec, checkpoint, chosen)
        return ready(spec, scenario, trained)
    if spec.learns:
        raise InputError(f"agent {spec.name} must be trained first: run relational-train, and give its checkpoint")
    return _shared_policy(spec.name, json.dumps(spec.options, default=lambda value: value.tolist()), scenario)


@lru_cache(maxsize=16)
def _shared_policy(name: str, options: str, scenario: Scenario) -> Any:
    """An agent holds no user's state, so one solved planner serves every guard in the process."""
    return ready(zoo_spec(name).with_options(**json.loads(options)), scenario)
