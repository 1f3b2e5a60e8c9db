"""Where an agent may run, as its config says."""

from dataclasses import dataclass, field
from typing import Any

from relational_agents.zoo.traits import Traits
from relational_gym.errors import InputError, mapping, one_of
from relational_gym.tasks import TRACKS


@dataclass(frozen=True)
class Entry:
    """The keys of an agent's config that have these names."""

    tracks: dict[str, dict[str, Any]] = field(default_factory=dict)  # each with the options that it changes
    suite_refusal: str | None = None  # why the agent makes no sense on the suite
    escalation_refusal: str | None = None
    declares: str | None = None  # its prior knowledge and tuning

    @classmethod
    def taken_from(cls, config: dict[str, Any]) -> "Entry":
        """Removes its keys from `config`. A track set to false, as to drop an inherited one, is not entered."""
        listed = config.pop("tracks", None) or {}
        if isinstance(listed, list):
            listed = dict.fromkeys(map(str, listed))
        tracks = {
            one_of("track", name, TRACKS): mapping(f"tracks.{name}", options or {})
            for name, options in mapping("tracks", listed).items()
            if options is not False
        }
        texts = {key: config.pop(key, None) for key in ("suite_refusal", "escalation_refusal", "declares")}
        return cls(tracks, **{key: str(text) for key, text in texts.items() if text})

    def usual_tracks(self, traits: Traits) -> list[str]:
        """The tracks that the agent enters unless it is told otherwise. The first is its default."""
        if self.tracks:
            return list(self.tracks)
        if not traits.learns:
            return ["model"]
        return [name for name in self.open_tracks(traits) if name != "model"]

    def open_tracks(self, traits: Traits) -> list[str]:
        """The tracks that it may enter."""
        if self.suite_refusal:
            return []
        names = list(self.tracks or TRACKS)
        if not traits.learns:
            return names
        return [name for name in names if (traits.learns_offline if TRACKS[name].gives_logs else traits.learns_online)]

    def checked_track(self, agent: str, traits: Traits, track: str | None) -> str:
        """The track, or for None the default. Says why if the agent cannot enter it."""
        if self.suite_refusal:
            raise InputError(f"agent {agent} does not run on the suite: {self.suite_refusal}")
        track = self.usual_tracks(traits)[0] if track is None else one_of("track", track, TRACKS)
        others = self.open_tracks(traits)
        if track in others:
            return track
        if self.tracks and track not in self.tracks:
            why = "its config does not list it"
        else:
            why = f"it has no {'learn_offline' if TRACKS[track].gives_logs else 'learn'} method"
        raise InputError(f"agent {agent} cannot enter the {track} track, since {why}; it enters {', '.join(others)}")
