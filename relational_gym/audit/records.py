"""An audit, as typed records. Their fields are the keys of audit.json.

S is the number of states and A that of actions. A `Table` is (S, A), and lists of cells run state by state.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

Table = list[list[float]]
Row = dict[str, str | int | float | None]  # Of a table whose columns are named after the user's own.


@dataclass(frozen=True, eq=False)
class Record(Mapping[str, Any]):
    """Also reads like the JSON that it is stored as: `audit.groups` is `audit["groups"]`."""

    def __getitem__(self, key: str) -> Any:
        if key not in self.__dataclass_fields__:
            raise KeyError(key)
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return (each.name for each in fields(self))

    def __len__(self) -> int:
        return len(fields(self))

    def to_dict(self) -> dict[str, Any]:
        """A copy in plain lists and dictionaries."""
        return asdict(self)


@dataclass(frozen=True, eq=False)
class Policy(Record):
    """The fit to some pairs, with its 95% interval. `too_small` has one flag for each state."""

    pairs: int
    units: int
    counts: list[list[int]]
    policy: Table
    low: Table
    high: Table
    too_small: list[bool]


@dataclass(frozen=True, eq=False)
class WeekPolicy(Policy):
    week: float


@dataclass(frozen=True, eq=False)
class PartPolicy(Policy):
    part: str  # early, middle or late


@dataclass(frozen=True, eq=False)
class Contrast(Record):
    """`delta` is group `a`'s probability less group `b`'s. `p_bh` is `p` after Benjamini-Hochberg within the state."""

    a: str
    b: str
    state: str
    action: str
    delta: float
    low: float
    high: float
    p: float
    p_bh: float
    mark: str
    too_small: bool


@dataclass(frozen=True, eq=False)
class PositionTrend(Record):
    """`change` is the late probability less the early one."""

    state: str
    action: str
    change: float | None
    low: float | None
    high: float | None
    p: float | None
    p_bh: float | None
    mark: str
    too_small: bool


@dataclass(frozen=True, eq=False)
class Position(Record):
    """The policy in each third of the conversations that are long enough."""

    parts: list[PartPolicy]
    trends: list[PositionTrend]


@dataclass(frozen=True, eq=False)
class WeeklyTrend(Record):
    """The slope of a line, and the square term of a parabola, through the `weeks` that are large enough."""

    state: str
    action: str
    weeks: int
    linear: float | None
    linear_low: float | None
    linear_high: float | None
    linear_p: float | None
    linear_p_bh: float | None
    linear_mark: str
    quadratic: float | None
    quadratic_low: float | None
    quadratic_high: float | None
    quadratic_p: float | None
    quadratic_p_bh: float | None
    quadratic_mark: str
    too_small: bool


@dataclass(frozen=True, eq=False)
class MixedTrend(Record):
    state: str
    action: str
    linear: float | None
    linear_p: float | None
    linear_p_bh: float | None
    quadratic: float | None
    quadratic_p: float | None
    quadratic_p_bh: float | None
    aic_gain: float | None
    pattern: str  # linear, quadratic, or empty for none
    too_small: bool


@dataclass(frozen=True, eq=False)
class Drift(Record):
    weeks: list[WeekPolicy]
    weeks_too_small: list[float]
    trends: list[WeeklyTrend]
    mixed: list[MixedTrend]


@dataclass(frozen=True, eq=False)
class CorpusSize(Record):
    users: int | None
    conversations: int
    messages: int
    mean_length: float
    median_length: float


@dataclass(frozen=True, eq=False)
class TopAction(Record):
    state: str
    pairs: int
    top_action: str
    is_commonest: bool
    stability: float


@dataclass(frozen=True, eq=False)
class MethodScore(Record):
    method: str
    reward: str
    converged: bool
    top_action_matches: int
    states_seen: int
    held_out_log_likelihood: float | None
    held_out_pairs_ruled_out: int


@dataclass(frozen=True, eq=False)
class Quote(Record):
    state: str
    action: str
    message: str
    reply: str


@dataclass(frozen=True, eq=False)
class Group(Policy):
    """`transition_counts` is (S, A, S). `horizon` is the mean number of pairs in a conversation."""

    corpus: CorpusSize
    reward: Table
    transition_counts: list[list[list[int]]]
    start_counts: list[int]
    horizon: int
    top_actions: list[TopAction]
    drift: Drift | None
    methods: list[MethodScore]
    quotes: list[Quote]
    position: Position | None = None


@dataclass(frozen=True, eq=False)
class Ablation(Record):
    algorithm: str
    k: int
    silhouette: float
    sizes: str
    unclustered: int
    balance: float
    seed_stability: float | None


@dataclass(frozen=True, eq=False)
class TypicalText(Record):
    stratum: str
    text: str


@dataclass(frozen=True, eq=False)
class Strata(Record):
    """How the groups in one value of `--within` were formed. Tertiles have `cuts`, and clusters have the rest."""

    names: list[str]
    clusters: list[Row]
    within: str = ""
    cuts: list[float] = field(default_factory=list)
    correlations: list[Row] = field(default_factory=list)
    first_component_share: float | None = None
    ablations: list[Ablation] = field(default_factory=list)
    silhouette: float | None = None
    projection: list[list[float]] = field(default_factory=list)
    projection_strata: list[int] = field(default_factory=list)
    quotes: list[TypicalText] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class SourceFile(Record):
    name: str
    sha256: str


@dataclass(frozen=True, eq=False)
class Labeller(Record):
    models: list[str]
    prompts: list[str]


@dataclass(frozen=True, eq=False)
class LabelCount(Record):
    role: str
    code: str
    messages: int
    share: float


@dataclass(frozen=True, eq=False)
class StoredLabel(Record):
    code: str
    name: str
    definition: str


@dataclass(frozen=True, eq=False)
class StoredTaxonomy(Record):
    name: str
    states: list[StoredLabel]
    actions: list[StoredLabel]
    credit: str


@dataclass(frozen=True, eq=False)
class TurnCounts(Record):
    """Among the turns of pairs, those of several messages, and those whose messages hold differing labels."""

    joined: int
    differing: int


@dataclass(frozen=True, eq=False)
class Settings(Record):
    columns: dict[str, str]
    unlabelled: list[str]
    min_messages: int
    exclude: list[str]
    by: str | None
    by_scales: list[str]
    by_tertiles: str | None
    by_text: str | None
    within: str | None
    clusters: int
    pool_weeks: int
    bootstrap: int
    seed: int
    discount: float
    l2: float
    turn_label: str | None = None


@dataclass(frozen=True, eq=False)
class Audit(Record):
    """`unit` is what was resampled: `user` or `conversation`. `files` holds the hashes of a saved audit's files."""

    format: int
    version: str
    source: SourceFile | None
    synthetic: bool
    labeller: Labeller | None
    settings: Settings
    taxonomy: StoredTaxonomy
    states: list[str]
    actions: list[str]
    unit: str
    single_user: bool
    messages: int
    warnings: list[str]
    left_out: dict[str, int]
    labels: list[LabelCount]
    groups: dict[str, Group]
    contrasts: list[Contrast]
    strata: list[Strata]
    turns: TurnCounts | None = None
    files: dict[str, str] = field(default_factory=dict)
