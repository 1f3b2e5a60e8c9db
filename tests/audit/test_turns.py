"""The audit of tables with bursts, gaps, repeated ids and times, and the policy by position in the conversation."""

from collections import Counter
from itertools import groupby, pairwise

import numpy as np
import pandas as pd
import pytest

from relational_gym.audit import fit, save
from relational_gym.audit.agreement import draw_sample
from relational_gym.audit.corpus import read_corpus
from relational_gym.audit.demo import synthetic
from relational_gym.errors import InputError

QUICK = {"bootstrap": 100, "methods": False}


def counted(group):
    return {f"S{s + 1} A{a + 1}": count for (s, a), count in np.ndenumerate(group.counts) if count}


def test_bursts_with_differing_labels_stop_the_audit_until_a_rule_is_chosen(cases, command, tmp_path):
    status, _, errors = command("fit", cases / "bursts.csv", "--by", "bot", "--out", tmp_path / "out")
    assert status == 2 and not (tmp_path / "out").exists()
    assert all(part in errors for part in ("'two_bubbles'", "50.0%", "relational-audit label", "--turn-label"))
    last, first = (fit(cases / "bursts.csv", by="bot", turn_label=rule, **QUICK) for rule in ("last", "first"))
    assert [counted(group) for group in last.groups.values()] == [{"S2 A1": 30}] * 2
    assert not any(cell.mark for cell in last.contrasts)
    assert counted(first.groups["two_bubbles"]) == {"S2 A5": 30}
    assert list(fit(cases / "bursts.csv", by="bot", turn_label="drop", **QUICK).groups) == ["one_bubble"]


def test_five_percent_of_a_groups_turns_may_differ(dialogues):
    table = dialogues(*["S1 A1"] * 9, "S1 A2 A3")
    audit = fit(table, **QUICK)
    assert (counted(audit.groups["all"]), audit.turns.differing) == ({"S1 A1": 9, "S1 A2": 1}, 1)
    with pytest.raises(InputError, match="group 'True', 1 of 18 turns"):
        fit(table.assign(arm=table.conversation > 0), by="arm", **QUICK)


def test_splitting_messages_into_bubbles_changes_nothing(planted):
    whole = planted(np.zeros(8), length=6).drop(columns="turn")
    split = whole.loc[whole.index.repeat(np.random.default_rng(0).integers(1, 4, len(whole)))]
    one, other = (fit(table, **QUICK).groups["all"].to_dict() | {"corpus": None} for table in (whole, split))
    assert one == other


def test_people_see_whole_turns(cases):
    sheet = draw_sample(read_corpus(cases / "bursts.csv"), per_state=60)
    assert {" ".join(reply.split()) for reply in sheet.reply} == {"That sounds hard. Please call a helpline."}


def test_newest_first(cases):
    assert counted(fit(cases / "newest_first.csv", **QUICK).groups["all"]) == {"S2 A1": 30, "S5 A7": 30}


@pytest.mark.parametrize("name", ["repeated_ids.csv", "repeated_ids_sorted.csv"])
@pytest.mark.parametrize("column", ["platform", "app"])
@pytest.mark.parametrize("numbered", [False, True])
def test_ids_that_repeat_across_groups(cases, name, column, numbered):
    table = pd.read_csv(cases / name).rename(columns={"platform": column})
    if numbered:
        table["turn"] = table.groupby(["conversation", column]).cumcount()
    audit = fit(table, by=column, **QUICK)
    assert [counted(group) for group in audit.groups.values()] == [{"S2 A1": 30, "S5 A7": 30}] * 2
    assert [np.sum(group.transition_counts) for group in audit.groups.values()] == [30, 30]
    assert not any(cell.mark for cell in audit.contrasts)


def test_platforms_part_conversations_even_when_they_are_not_compared(cases):
    group = fit(cases / "repeated_ids_sorted.csv", **QUICK).groups["all"]
    assert (counted(group), group.units) == ({"S2 A1": 60, "S5 A7": 60}, 60)


def test_a_conversation_that_changes_group_is_resampled_and_excluded_whole(dialogues):
    table = dialogues("S1 A1 S2 A2", "S1 A1 S2 A2").assign(model=list("xxyy") * 2, roleplay=[1] + [0] * 7)
    corpus = read_corpus(table, grouped_by=["model"])
    assert (corpus.pair_unit.tolist(), corpus.pairs.following.tolist()) == ([0, 0, 1, 1], [5] * 4)
    assert len(read_corpus(table, grouped_by=["model"], exclude=["roleplay"]).messages) == 4


def test_a_gap_is_a_missing_message(cases):
    audit = fit(cases / "turn_gap.csv", **QUICK)
    assert counted(audit.groups["all"]) == {"S5 A4": 30}
    assert audit.left_out["replies parted from the message before by a gap in the turn numbers"] == 30


@pytest.mark.parametrize("name", ["turn_number", "Message Index"])
def test_turn_numbers_under_another_name_are_not_passed_over(cases, tmp_path, name):
    pd.read_csv(cases / "turn_gap.csv").rename(columns={"turn": name}).to_csv(tmp_path / "renamed.csv", index=False)
    with pytest.raises(InputError, match=f"numbers in {name} skip"):
        fit(tmp_path / "renamed.csv", **QUICK)


def test_dates_are_weeks(cases, planted):
    assert counted(fit(cases / "dates.csv", **QUICK).groups["all"]) == {"S1 A1": 1}
    user, week = np.arange(60) // 3, np.arange(60) % 3 + 1
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(11 * user + 7 * (week - 1), unit="D")
    tables = (planted(np.zeros(60), length=3, user=user, **column) for column in ({"week": week}, {"time": days}))
    numbered, dated = (fit(table, **QUICK).groups["all"].drift for table in tables)
    assert len(dated.weeks) == 3 and dated == numbered


def test_pairs_match_a_plain_loop_on_a_damaged_table():
    rng, size = np.random.default_rng(0), 3000
    from_user = rng.random(size) < 0.5
    table = pd.DataFrame(
        {
            "conversation": np.arange(size) // 30,
            "turn": np.cumsum(1 + (rng.random(size) < 0.1)),
            "role": np.where(from_user, "user", "assistant"),
            "label": np.char.add(np.where(from_user, "S", "A"), rng.integers(1, 4, size).astype(str)),
            "arm": np.cumsum(rng.random(size) < 0.1) % 2,
        }
    )
    table.loc[rng.random(size) < 0.1, "label"] = ""
    expected = Counter()
    table["stretch"] = ((table.turn.diff() > 1) | (table.arm.diff() != 0)).cumsum()
    for (_, _, arm), rows in table.groupby(["conversation", "stretch", "arm"]):
        turns = [[row.label for row in turn] for _, turn in groupby(rows.itertuples(), lambda row: row.role)]
        labels = [next(filter(None, turn), "") for turn in turns]
        pairs = [at for at, (one, other) in enumerate(pairwise(labels)) if one.startswith("S") and other]
        for at in pairs:
            goes_on = at + 2 in pairs and turns[at + 1][-1] and turns[at + 2][0]
            expected[arm, labels[at], labels[at + 1], labels[at + 2] if goes_on else "S6"] += 1
    corpus = read_corpus(table, grouped_by=["arm"], turn_label="first")
    found = corpus.pairs
    arms = corpus.messages["arm"].iloc[found.row].astype(int)
    cells = zip(arms, found.state + 1, found.action + 1, found.following + 1, strict=True)
    assert Counter((arm, f"S{s}", f"A{a}", f"S{after}") for arm, s, a, after in cells) == expected


@pytest.mark.parametrize(
    ("conversation", "thirds"),
    [
        ("S1 A1 S1 A1", [-1, -1]),
        ("A7 S1 A1 S1 A1 A1 S1 A1", [0, 1, 2]),
        ("S1 A1 S1 A1 S1 A1 S1 A1 S1", [0, 1, 1, 2]),
        ("u a u a u a u a S1 A1 S1 A1", [2, 2]),
    ],
)
def test_thirds_of_a_conversation(dialogues, conversation, thirds):
    assert read_corpus(dialogues(conversation)).pairs.third.tolist() == thirds


def test_a_planted_change_late_in_the_conversation_is_found(tmp_path, monkeypatch):
    arm, rng = np.arange(300) % 2, np.random.default_rng(0)
    policies = synthetic.with_late_caring(synthetic.with_less_probing(np.zeros(300)), 18, 0.2 * arm)
    table = synthetic.planted_messages(policies, 18, rng, arm=np.where(arm, "warming", "level"))
    audit = fit(table, by="arm", bootstrap=200, methods=False)
    level, warming = (group.position for group in audit.groups.values())
    found = {(cell.state, cell.action): cell.change for cell in warming.trends if cell.mark}
    assert found == pytest.approx({("S5", "A2"): 0.2, ("S5", "A7"): -0.2}, abs=0.06)
    assert not any(cell.mark for cell in level.trends)
    late_replies = table.query("arm == 'warming' and role == 'assistant' and turn > 24")
    assert np.sum(warming.parts[2].counts, 0).tolist() == late_replies.label.value_counts().sort_index().tolist()
    monkeypatch.setattr("relational_gym.audit.output.figures.png", lambda figure: b"")
    assert f"{found['S5', 'A2']:+.2f}*" in save(audit, tmp_path).read_text()
    assert pd.read_csv(tmp_path / "position_policy.csv").pairs.sum() == 300 * 18


def test_replies_that_end_conversations_do_not_seem_to_come_late(planted):
    table = synthetic.with_leaving(planted(np.zeros(3000), length=30), np.random.default_rng(0))
    last_replies = table.groupby("conversation").label.last()
    assert (last_replies == "A1").mean() > 5 * (table.query("role == 'assistant'").label == "A1").mean()
    trends = fit(table, **QUICK).groups["all"].position.trends
    assert not any(cell.mark for cell in trends)
    assert trends[4 * 7].change == pytest.approx(0, abs=0.005)  # A1 after S5


def test_the_page_gives_the_error_rate_of_its_own_taxonomy(dialogues, tmp_path):
    table = dialogues(*["S1 A1 S2 A2", "S1 A2 S2 A3"] * 30)
    audit = fit(table.assign(arm=table.conversation < 30), by="arm", taxonomy="observed", **QUICK)
    page = save(audit, tmp_path).read_text()
    assert "35 cells" not in page and "6 cells in 2 of 2 states" in page and "about 10% of the time" in page
