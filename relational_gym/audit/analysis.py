"""The whole audit, from a labelled table to the record that is stored as audit.json."""

from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike, file_hash
from relational_gym.audit.corpus import Corpus, as_list, read_corpus
from relational_gym.audit.estimators import mce
from relational_gym.audit.estimators.contrasts import contrast
from relational_gym.audit.group_fit import fit_groups
from relational_gym.audit.grouping.groups import Grouping, split_by, survey_strata, text_strata
from relational_gym.audit.records import Audit, Settings, SourceFile, StoredLabel, StoredTaxonomy, TurnCounts
from relational_gym.audit.stored import FORMAT
from relational_gym.errors import InputError, flag, whole_number
from relational_gym.transcripts.cells import cell_text
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.messages import Source
from relational_gym.transcripts.pairs import Pairs
from relational_gym.transcripts.taxonomy import Taxonomy

if TYPE_CHECKING:
    from relational_gym.audit.grouping.embedding import Embedder

MAX_SEED = 2**31 - 1
MAX_DIFFERING_SHARE = 0.05


def fit(
    source: Source,
    *,
    columns: Columns | None = None,
    taxonomy: PathLike | Taxonomy = "ac-vrt",
    unlabelled: Sequence[str] = (),
    turn_label: str | None = None,
    min_messages: int = 0,
    exclude: Sequence[str] = (),
    by: str | None = None,
    by_scales: Sequence[str] = (),
    by_tertiles: str | None = None,
    by_text: "Embedder | None" = None,
    within: str | None = None,
    clusters: int = 2,
    pool_weeks: int = 1,
    bootstrap: int = 1000,
    seed: int = 0,
    methods: bool = True,
    quotes: int = 0,
) -> Audit:
    """Audit a labelled table, given as a file or a DataFrame. The options are those of `relational-audit fit`."""
    columns = columns or Columns()
    settings = Settings(
        columns={name: value for name, value in asdict(columns).items() if value},
        unlabelled=as_list(unlabelled),
        min_messages=whole_number("min_messages", min_messages, 0, 10**9),
        exclude=as_list(exclude),
        by=_standard_name(by, columns),
        by_scales=as_list(by_scales),
        by_tertiles=by_tertiles,
        by_text="a function" if callable(by_text) else by_text,
        within=_standard_name(within, columns),
        clusters=whole_number("clusters", clusters, 2, 10),
        pool_weeks=whole_number("pool_weeks", pool_weeks, 1, 1000),
        bootstrap=whole_number("bootstrap", bootstrap, 100, 100_000),
        seed=whole_number("seed", seed, 0, MAX_SEED),
        discount=mce.DISCOUNT,
        l2=mce.L2,
        turn_label=turn_label,
    )
    quotes = whole_number("quotes", quotes, 0, 100)
    flag("methods", methods)
    groupings = sum(map(bool, (by, settings.by_scales, by_tertiles, by_text)))
    if groupings > 1 or (within and not groupings):
        raise InputError("give one of --by, --by-scales, --by-tertiles and --by-text; --within goes with any of them")

    used = [name for name in (by_tertiles, *settings.by_scales) if name]
    if by_text or quotes:
        used.append("text")
    grouped_by = [name for name in (settings.within, settings.by) if name]
    corpus = read_corpus(source, columns, taxonomy, unlabelled, min_messages, exclude, used, grouped_by, turn_label)
    grouping = _form_groups(corpus, settings, by_text, quotes)
    if turn_label is None:
        _refuse_differing_labels(corpus.pairs, grouping)
    groups = fit_groups(corpus, grouping.rows, settings, methods=methods, quotes=quotes)
    return Audit(
        format=FORMAT,
        version=version("relational-gym"),
        source=_source_file(source),
        synthetic=corpus.synthetic,
        labeller=corpus.labeller,
        settings=settings,
        taxonomy=_stored_taxonomy(corpus.taxonomy),
        states=[label.code for label in corpus.taxonomy.states],
        actions=[label.code for label in corpus.taxonomy.actions],
        unit=corpus.unit_name,
        single_user=corpus.has_users and corpus.unit_name != "user",
        messages=len(corpus.messages),
        warnings=corpus.warnings(),
        left_out=dict(+corpus.left_out),
        labels=corpus.label_counts(),
        groups={name: group.record for name, group in groups.items()},
        contrasts=[
            cell
            for a, b in grouping.compared
            for cell in contrast((a, b), groups[a].estimate, groups[b].estimate, corpus.taxonomy)
        ],
        strata=grouping.strata,
        turns=_turn_counts(corpus.pairs),
    )


def _standard_name(name: str | None, columns: Columns) -> str | None:
    """A column that an option renamed can still be asked for by its own name."""
    if not name:
        return None
    renamed = {"conversation": columns.conversation, "user": columns.user, "week": columns.week, "time": columns.time}
    return next((key for key, own in renamed.items() if own and own.casefold() == str(name).casefold()), str(name))


def _form_groups(corpus: Corpus, settings: Settings, embedder: "Embedder | None", quotes: int) -> Grouping:
    messages, pairs, left_out = corpus.messages, corpus.pairs, corpus.left_out
    everything = np.arange(len(pairs.row))
    platforms = (
        split_by(messages, pairs, settings.within, everything, left_out) if settings.within else {"": everything}
    )
    if embedder:
        grouping = text_strata(messages, pairs, platforms, embedder, settings.clusters, settings.seed, quotes)
    elif settings.by_scales:
        scales, clusters = settings.by_scales, settings.clusters
        grouping = survey_strata(messages, pairs, corpus.unit, platforms, scales, clusters, settings.seed)
    elif settings.by_tertiles:
        grouping = survey_strata(messages, pairs, corpus.unit, platforms, [settings.by_tertiles], None, settings.seed)
    else:
        grouping = Grouping()
        for platform, rows in platforms.items():
            members = split_by(messages, pairs, settings.by, rows, left_out) if settings.by else {"all": rows}
            grouping.add(platform, members)
    if not grouping.rows:
        raise InputError("no pair falls in a group: the grouping columns are empty, or have too few different values")
    if grouping.strata:
        outside = sum(map(len, platforms.values())) - sum(map(len, grouping.rows.values()))
        left_out["pairs in no stratum (a missing score or text, or too few to cluster)"] += outside
    return grouping


def _refuse_differing_labels(pairs: Pairs, grouping: Grouping) -> None:
    """Whichever label such turns took, a chatbot that writes in bursts would seem to differ from one that does not."""
    for name, rows in grouping.rows.items():
        differing, turns = int(pairs.differing[rows].sum()), 2 * len(rows)
        if differing > MAX_DIFFERING_SHARE * turns:
            raise InputError(
                f"in the group {name!r}, {differing:,} of {turns:,} turns ({differing / turns:.1%}) are consecutive"
                " messages from one side with differing labels, so the result would depend on how replies are split"
                " into messages. Relabel each turn as one (`relational-audit label` joins them), or choose a rule with"
                " --turn-label first, last, nearest or drop"
            )


def _turn_counts(pairs: Pairs) -> TurnCounts:
    joined = (pairs.first < pairs.row).sum() + (pairs.last > pairs.row + 1).sum()
    return TurnCounts(int(joined), int(pairs.differing.sum()))


def _source_file(source: Source) -> SourceFile | None:
    return None if isinstance(source, pd.DataFrame) else SourceFile(cell_text(Path(source).name), file_hash(source))


def _stored_taxonomy(taxonomy: Taxonomy) -> StoredTaxonomy:
    states, actions = ([StoredLabel(**asdict(label)) for label in side] for side in (taxonomy.states, taxonomy.actions))
    return StoredTaxonomy(taxonomy.name, states, actions, taxonomy.credit)
