import json

import numpy as np
import pytest

from relational_gym.audit import fit, load_taxonomy
from relational_gym.audit.corpus import read_corpus
from relational_gym.errors import InputError

NONE = 5


@pytest.mark.parametrize(
    ("conversations", "expected"),
    [
        (["S1 A2 S3 A4"], [(0, 1, 2), (2, 3, NONE)]),
        (["A1 S1 S2 A2 A3 S4 S3 A4 S5"], [(1, 1, 2), (2, 3, NONE)]),
        (["S1 A2 u S3 A4", "S1 A2 S2 a S3 A4"], [(0, 1, NONE), (2, 3, NONE)] * 2),
        (["S1 A2 S2", "A1 S3 A4"], [(0, 1, NONE), (2, 3, NONE)]),
    ],
)
def test_pairs_and_next_states(dialogues, conversations, expected):
    table = dialogues(*conversations)
    corpus = read_corpus(table.assign(turn=table.index))
    assert list(zip(corpus.pairs.state, corpus.pairs.action, corpus.pairs.following, strict=True)) == expected
    assert (corpus.pairs.last - corpus.pairs.first + 1).sum() + sum(corpus.left_out.values()) == len(table)


def test_filters_count_what_they_drop(dialogues):
    table = dialogues("S1 A1 S1 A1", "S2 A2", "S3 A3 S3 A3", "S4 A4 S4 A4").assign(roleplay="no", kind="chat")
    table.loc[7, "roleplay"], table.loc[10, "kind"] = "TRUE", "Fiction"
    corpus = read_corpus(table, min_messages=3, exclude=["Roleplay", "kind=fiction"])
    assert corpus.pairs.state.tolist() == [0, 0]
    assert list((+corpus.left_out).values()) == [1, 4, 1, 4, 1, 2]
    with pytest.raises(InputError, match="row 1: kind 'chat' is not true or false"):
        read_corpus(table, exclude=["kind"])


def test_a_pair_takes_its_group_from_the_reply(dialogues):
    table = dialogues("S1 A1 S1 A1 S1 A1 S1 A1").assign(model=["", "X", "x", "", "human", "y", "", ""])
    audit = fit(table, by="model", bootstrap=100, methods=False)
    assert {name.lower(): group["pairs"] for name, group in audit["groups"].items()} == {"x": 2, "y": 1}
    assert audit["left_out"] == {"pairs with no value in model": 1}


def test_a_conversation_id_shared_by_two_users_is_refused(dialogues):
    with pytest.raises(InputError, match="row 3: user 'b' is the second user"):
        read_corpus(dialogues("S1 A1 S1 A1").assign(user=["a", "bot", "b", "bot"]))


def test_warns_of_a_labeller_with_one_answer(dialogues, planted):
    (warning,) = read_corpus(dialogues(*["S5 A1 S5 A2"] * 10, "S1 A3")).warnings()
    assert "95% of labelled users' messages have the label S5" in warning
    assert read_corpus(planted(np.zeros(20))).warnings() == []


def test_a_taxonomy_file_and_labels_by_name(tmp_path, dialogues):
    entries = {
        side: [{"code": code, "name": name, "definition": "Any."} for code, name in labels]
        for side, labels in {"states": [(1, "Calm"), (2, "Upset")], "actions": [(1, "Ask")]}.items()
    }
    path = tmp_path / "own.json"
    path.write_text(json.dumps(entries))
    table = dialogues("S1 A1 S1 A1 S1 A1").assign(label=["upset ", 1, 1.0, "ASK", "NA", 1])
    assert read_corpus(table, taxonomy=path, unlabelled=["na"]).pairs.state.tolist() == [1, 0]
    path.write_text(json.dumps(entries | {"actions": entries["actions"] * 2}))
    with pytest.raises(InputError, match=r"entry 2 in the actions .* repeats"):
        load_taxonomy(path)


def test_a_filter_that_matches_nothing_is_refused(dialogues):
    table = dialogues("S1 A1", "S2 A2").assign(kind=["chat", "chat", "roleplay", "roleplay"], flag=[0, 0, 1, 1])
    with pytest.raises(InputError, match="matches no message in kind, whose values are: 'chat', 'roleplay'"):
        read_corpus(table, exclude=["kind=role-play"])
    assert len(read_corpus(table, exclude=["flag", "kind=roleplay"]).messages) == 2
