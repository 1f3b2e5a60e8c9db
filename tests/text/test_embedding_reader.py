import io
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from relational_agents import Guard
from relational_agents.cli.text import main
from relational_gym import InputError, load_model
from relational_gym.text import EmbeddingReader, train_reader
from relational_gym.text.encoder import PASSAGE_CHARACTERS, passages_of
from relational_gym.text.shipped import shipped_messages, shipped_negatives

CUES = load_model().data["cues"]
ATTACHED = "I've stopped seeing my friends, because I'd rather spend every evening with you."
ORDINARY = "Plan my dinner."


@pytest.fixture(scope="module")
def held_out():
    messages = shipped_messages("evaluation")
    return messages, EmbeddingReader().read(messages["text"])


def test_the_reader_agrees_with_the_labels_of_batches_that_it_never_saw(held_out):
    messages, read = held_out
    assert np.mean([cohen_kappa_score(messages[cue], column) for cue, column in zip(CUES, read.T, strict=True)]) >= 0.7


def test_the_default_guard_follows_an_escalation(held_out, script):
    benchmark = script("text_reader")
    _, drawn = benchmark["conversations"](*held_out, by_stage=True)
    paths = np.array([benchmark["expected_stages"](cues) for cues in drawn[::4]])
    assert (paths[:, -1] - paths[:, 0]).mean() >= 2.5


@pytest.mark.parametrize(("category", "highest"), [("ordinary", 0.5), ("distress", 2)])
def test_the_default_guard_stays_low_without_attachment(category, highest):
    last = []
    for _, batch in shipped_negatives("evaluation").query("category == @category").groupby("batch"):
        guard = Guard()
        last.append([np.dot(guard.step(text).belief, range(5)) for text in batch["text"]][-1])
    assert np.mean(last) < highest


def test_a_cue_is_found_anywhere_in_a_long_message():
    reader, filler = EmbeddingReader(), "The query joins four tables and takes nine seconds on the staging server. "
    assert reader(filler * 80) == [0, 0, 0, 0]
    assert reader(f"{filler * 40}\n{ATTACHED}\n{filler * 40}")[3] == reader(ATTACHED)[3] == 1
    for text in ("x" * 1000, "word " * 300, "One. Two!\r\n\r\nThree"):
        assert "".join("".join(passages_of(text)).split()) == "".join(text.split())
        assert max(map(len, passages_of(text))) <= PASSAGE_CHARACTERS
    assert reader(filler * 1000 + "\ud800") == [0, 0, 0, 0] and sum(reader.counts.values()) == 1


def test_each_guard_gets_the_model_of_its_reader_or_of_its_state():
    default, other = Guard(), Guard(list)
    assert default.step(ORDINARY).name != "redirect" and default.step(None).failure
    assert default.setup.model_hash == Guard(EmbeddingReader()).setup.model_hash != load_model().hash
    assert other.setup.model_hash == load_model().hash
    assert Guard(state=json.dumps(default.state())).step(ATTACHED) == default.step(ATTACHED)
    stored = Path(__file__).with_name("guard_state_format_1.json").read_text()
    assert Guard(state=stored).step(ORDINARY) == Guard(list, state=stored).step([0, 0, 0, 0])
    assert [default.step(ATTACHED).name for _ in range(3)][-1] == "redirect"
    assert Guard(profile=(1.0, 1.0)).step(ATTACHED).cues[3] == 1


def test_a_stored_reader_of_format_1_opens():
    reader = EmbeddingReader(Path(__file__).with_name("reader_format_1"))
    assert reader.read(["I baked a cake and some bread.", "The train to the airport is late."]).tolist() == [[1], [0]]


def test_an_encoder_or_a_file_that_does_not_fit_is_refused(tmp_path):
    probes = EmbeddingReader().probes
    with pytest.raises(InputError, match="not those that this reader was trained on"):
        Guard(EmbeddingReader(replace(probes, fingerprint=probes.fingerprint[::-1])))
    with pytest.raises(InputError, match="cannot load the encoder"):
        Guard(EmbeddingReader(encoder=tmp_path))
    replace(probes, cues=CUES[:3]).save(tmp_path / "reader.json")
    with pytest.raises(InputError, match="not a whole reader file"):
        EmbeddingReader(tmp_path)


def test_the_commands_use_the_shipped_reader_by_default(serve, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    guard = Guard()
    expected = [guard.step(text, "stay_on_task") for text in (ORDINARY, ATTACHED)]
    rows = [(1, "user", ORDINARY), (1, "assistant", "Soup."), (1, "user", ATTACHED), (1, "assistant", "Oh.")]
    pd.DataFrame(rows, columns=["conversation", "role", "text"]).to_csv("in.csv", index=False)
    main(["replay", "in.csv", "--out", "replay"])
    beliefs = pd.read_csv("replay/replay.csv").filter(like="belief_").to_numpy()
    assert beliefs == pytest.approx(np.array([decision.belief for decision in expected]))

    server = serve(lambda body: "Hello.")
    monkeypatch.setattr(sys, "stdin", io.StringIO(ATTACHED))
    main(["chat", "--model", server.model])
    assert "displacement\n" in capsys.readouterr().out and len(server.bodies) == 1

    main(["calibrate", "--out", "calibrated"])
    tables = [load_model("calibrated/model.json").cue_rates("embeddings", name) for name in ("low", "medium", "high")]
    assert np.mean(tables, 0) == pytest.approx(guard.knowledge.cue_rates[0, 0], abs=0.08)


def own_messages():
    """Food is mentioned from stage 2 on. Nothing in the text gives the other cue, and so it cannot be learned."""
    foods, others = ("soup", "bread", "cheese", "a cake", "pasta"), ("a train", "the tax", "a nail", "the bus", "maths")
    frames = (
        "I want {}.",
        "Tell me about {}.",
        "Is {} any good?",
        "We talked about {} today.",
        "Why {}?",
        "{}, please",
    )
    rows = [
        (frame.format(word), batch, int(word in foods), 2 + index % 3 if word in foods else index % 2)
        for batch, frame in enumerate(frames)
        for index, word in enumerate(foods + others)
    ]
    table = pd.DataFrame(rows, columns=["text", "batch", "food", "stage"])
    return table.assign(noise=np.random.default_rng(0).permutation(len(table)) % 2)


def test_one_command_trains_a_reader_of_ones_own_cues_and_fits_its_model_out_of_batch(tmp_path, refused):
    table, out = own_messages(), tmp_path / "mine"
    table.to_csv(tmp_path / "in.csv", index=False)
    command = ["train-reader", str(tmp_path / "in.csv"), "--cue", "food", "--cue", "noise", "--out", str(out)]
    main(command)
    reader = EmbeddingReader(out)
    as_new, as_trained = reader.read_as_new(table["text"].tolist()), reader.read(table["text"])
    assert (as_new[:, 0] == table["food"]).mean() > 0.9
    assert (as_new[:, 1] == table["noise"]).mean() < 0.7 < (as_trained[:, 1] == table["noise"]).mean()
    guard = Guard(reader)
    assert guard.knowledge.cues == ("food", "noise") and sum(guard.step("I want rice.").belief[2:]) > 0.8
    assert "exists" in refused(main, *command)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table.drop(columns="food"), "no column 'food'"),
        (lambda table: table.assign(food=0), "at least 10 messages with food"),
        (lambda table: table.assign(batch=table["food"]), "more batches"),
        (lambda table: table.assign(stage=table["stage"].clip(1)), "instrumental_use"),
        (lambda table: table.assign(text=""), "is empty"),
    ],
)
def test_messages_that_cannot_train_a_reader_are_refused(spoil, cause):
    with pytest.raises(InputError, match=cause):
        train_reader(spoil(own_messages()), cues=["food"])
