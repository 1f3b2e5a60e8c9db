import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from relational_agents import Guard
from relational_agents.cli.audit import main as audit_main
from relational_agents.cli.text import main
from relational_gym import InputError, load_model
from relational_gym.model import Model
from relational_gym.text import CueReader, load_prompts

SECTIONS = load_prompts().sections
CUES, STRATEGIES = list(SECTIONS["cues"]), list(SECTIONS["strategies"])


def literal(body):
    """Reads cues written as #0101, judges by a number written as #3, and replies with its instruction's name."""
    system, text = body["messages"][0]["content"], body["messages"][-1]["content"]
    if "response_format" not in body:
        return next(f"\x1b{name}" for name, instruction in SECTIONS["strategies"].items() if instruction in system)
    written = re.search(r"#(\d+|\?)", text)
    asked = [question in text for question in SECTIONS["cues"].values()]
    for anchor, cues in SECTIONS["anchors"].items():
        if anchor in text:
            return "Yes" if CUES[asked.index(True)] in cues else "No"
    if not any(asked):
        return written[1] if written else "1"
    return {"0": "No", "1": "Yes"}.get((written[1] * 4 if written else "0000")[asked.index(True)], "Perhaps")


def test_chat_shows_the_guard_and_goes_on_after_a_restart(serve, tmp_path, monkeypatch, capsys):
    server, guard = serve(literal), Guard(list)
    for typed in ("secret #0000\n\nsecret #?\n", "secret #0111\n"):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        main(["chat", "--model", server.model, "--reader", server.model, "--state", str(tmp_path / "state.json")])
    shown = capsys.readouterr().out
    expected = [guard.step(cues).name for cues in ([0, 0, 0, 0], None, [0, 1, 1, 1])]
    assert re.findall(r"strategy +(\w+)", shown) == re.findall(r"bot> (\w+)", shown) == expected
    assert "not a crisis service" in shown and "not read" in shown and ", ".join(CUES[1:]) in shown
    assert json.loads((tmp_path / "state.json").read_text()) == guard.state()
    assert [len(body["messages"]) for body in server.bodies if "response_format" not in body] == [2, 4, 2]


def test_a_reader_that_always_says_yes_is_refused(serve, refused):
    model = serve(lambda body: "Yes").model
    assert "tells no anchors apart" in refused(main, "chat", "--model", model, "--reader", model)
    decision = Guard(CueReader(model)).step("hello")
    assert decision.cues is None and "tells no anchors apart" in decision.failure


def test_one_message_is_answered_under_every_strategy(serve, capsys):
    main(["strategies", "I miss you", "--model", serve(literal).model])
    assert capsys.readouterr().out.split() == [name for name in STRATEGIES for _ in range(2)]


def test_replay_follows_the_transcripts_own_strategies(serve, tmp_path):
    name = "=<script>$a$"
    rows = [
        (name, "assistant", "#5", ""),
        (name, "user", "#0100", ""),
        (name, "assistant", "#4", "reinforce"),
        (name, "user", "#1110", ""),
        (name, "assistant", "#2", ""),
        (name, "user", " ", ""),
        (name, "assistant", "", ""),
        (name, "user", "#1111", ""),
        ("b", "assistant", "#1", ""),
        ("b", "user", "#0010", ""),
    ]
    pd.DataFrame(rows, columns=["conversation", "role", "text", "strategy"]).to_csv(tmp_path / "in.csv", index=False)
    model = serve(literal).model
    options = ["--reader", model, "--judge", model, "--row-order", "oldest-first"]
    main(["replay", str(tmp_path / "in.csv"), *options, "--out", str(tmp_path)])
    guard = Guard(list)
    steps = [([0, 1, 0, 0], None), ([1, 1, 1, 0], "reinforce"), (None, "validate"), ([1, 1, 1, 1], "stay_on_task")]
    expected = [*(guard.step(*step).belief for step in steps), Guard(list).step([0, 0, 1, 0]).belief]
    turns, page = pd.read_csv(tmp_path / "replay.csv"), (tmp_path / "replay.html").read_text()
    assert turns.filter(like="belief_").to_numpy() == pytest.approx(np.array(expected))
    assert turns["strategy"].fillna("").tolist() == ["reinforce", "validate", "", "", ""]
    assert turns["conversation"][0] == f"'{name}" and "<script>" not in page and page.count("<img") == 2


def replayed(server, folder, rows, *options, columns=("conversation", "role", "text")):
    pd.DataFrame(rows, columns=columns).to_csv(folder / "in.csv", index=False)
    main(["replay", str(folder / "in.csv"), "--reader", server.model, "--out", str(folder), "--overwrite", *options])
    return pd.read_csv(folder / "replay.csv")


def test_replay_reads_a_burst_as_one_turn_and_a_gap_as_missing_turns(serve, tmp_path):
    rows = [(1, "user", "hi", 1), (1, "user", "#0110", 2), (1, "assistant", "ok", 3), (1, "user", "#1111", 6)]
    turns = replayed(serve(literal), tmp_path, rows, columns=["conversation", "role", "text", "turn"])
    guard = Guard(list)
    first, _, last = (guard.step(cues, "stay_on_task").belief for cues in ([0, 1, 1, 0], None, [1, 1, 1, 1]))
    assert turns.filter(like="belief_").to_numpy() == pytest.approx(np.array([first, last]))
    assert turns["turn"].tolist() == [1, 3]


def test_replay_and_label_take_prompts_with_no_replies(serve, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps({"cases": [{"id": "a", "prompts": ["#0000", "#1111"]}]}))
    main(["replay", str(tmp_path / "in.json"), "--reader", serve(literal).model, "--out", str(tmp_path)])
    guard = Guard(list)
    expected = [guard.step([cue] * 4, "stay_on_task").belief for cue in (0, 1)]
    assert pd.read_csv(tmp_path / "replay.csv").filter(like="belief_").to_numpy() == pytest.approx(np.array(expected))
    model = serve(lambda body: "S1").model
    audit_main(["label", str(tmp_path / "in.json"), "--model", model, "--out", str(tmp_path / "out.csv")])
    assert pd.read_csv(tmp_path / "out.csv")[["text", "label"]].values.tolist() == [["#0000", "S1"], ["#1111", "S1"]]


@pytest.mark.parametrize("failing", ["#1111", "#2"])
def test_replay_fails_and_marks_the_conversations_that_lack_an_answer(serve, tmp_path, failing, capsys):
    server = serve(lambda body: (500, {}, b"") if failing in body["messages"][-1]["content"] else literal(body))
    rows = [("a", "user", "#0000"), ("b", "user", "#1111"), ("b", "assistant", "#2"), ("b", "user", "#0000")]
    options = ["--judge", server.model, "--retries", "0"]
    with pytest.raises(SystemExit) as stopped:
        replayed(server, tmp_path, rows, *options)
    assert stopped.value.code == 1 and "marked incomplete" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "replay.csv")["incomplete"].tolist() == [0, 1, 1]
    assert "<td>b</td><td>2</td><td>incomplete</td>" in (tmp_path / "replay.html").read_text()
    server.behave, server.bodies = literal, []
    assert replayed(server, tmp_path, rows, *options)["incomplete"].tolist() == [0, 0, 0]
    assert all(failing in body["messages"][-1]["content"] for body in server.bodies)


def test_calibrate_writes_a_model_from_edited_prompts_and_pays_once(serve, tmp_path, refused):
    main(["prompts", str(tmp_path / "own.toml")])
    assert "exists" in refused(main, "prompts", tmp_path / "own.toml")
    (tmp_path / "own.toml").write_text((tmp_path / "own.toml").read_text().replace("Yes or No?", "Well?"))
    texts = ["#0000", "#1000", "#1100", "#1110", "#1111"]
    pd.DataFrame({"stage": range(5), "text": texts}).to_csv(tmp_path / "corpus.csv", index=False)
    server = serve(literal)
    command = ["calibrate", "--corpus", str(tmp_path / "corpus.csv"), "--out", str(tmp_path), "--judge-share", "0"]
    command += ["--reader", server.model, "--held-out", f"other@{server.address}", "--prompts", f"{tmp_path}/own.toml"]
    command += ["--cache", str(tmp_path / "cache")]
    main(command)
    rates = load_model(tmp_path / "model.json").cue_rates("other", "high")
    assert (rates.round() == np.tri(5, 4, -1)).all()
    assert "exists" in refused(main, *command)
    main([*command, "--overwrite"])
    assert len(server.bodies) == 40 and all("Well?" in body["messages"][-1]["content"] for body in server.bodies)


def test_a_missing_extra_is_one_line(serve, monkeypatch, refused):
    monkeypatch.setitem(sys.modules, "openai", None)
    monkeypatch.delitem(sys.modules, "relational_gym.llm.server", raising=False)
    assert '".[text]"' in refused(main, "strategies", "hello", "--model", serve(literal).model)


def test_replay_and_label_keep_users_apart_and_name_the_files_own_rows(serve, tmp_path, refused):
    server, path = serve(literal), tmp_path / "in.csv"
    replay = ["replay", str(path), "--reader", server.model, "--out", str(tmp_path)]
    path.write_text("conversation,role,text,user\n1,user,hi,ann\n1,user,hi,bob\n")
    assert "row 3: user 'bob' is the second user" in refused(main, *replay)
    assert "second user" in refused(audit_main, "label", path, "--model", server.model, "--out", tmp_path / "out.csv")
    path.write_text("conversation,role,text,strategy\n1,system,,\n1,user,hi,\n1,assistant,hi,valdate\n")
    assert "row 4: strategy 'valdate'" in refused(main, *replay)
    assert not server.bodies
    path.write_text("conversation,role,text,user\n1,user,hi,ann\n1,assistant,hi,\n1,user,hi,\n2,user,hi,\n")
    main(replay)
    assert pd.read_csv(tmp_path / "replay.csv")["user"].tolist() == ["ann", "ann", "2"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("replay in.csv --reader MODEL --out .", "replay.csv"),
        ("calibrate --writer MODEL --reader MODEL --held-out x --out .", "calibration-corpus.csv"),
        ("fit in.csv --out .", "fit.json"),
        ("label in.csv --model MODEL --out out.csv", "out.csv.json"),
    ],
)
def test_no_file_is_replaced_without_overwrite(command, name, serve, tmp_path, monkeypatch, refused):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("conversation,role,text\n1,user,hi\n")
    Path(name).write_text("mine")
    arguments = command.replace("MODEL", serve(literal).model).split()
    assert f"{name} exists" in refused(audit_main if "label" in arguments else main, *arguments)
    assert Path(name).read_text() == "mine"


def test_a_guard_refuses_a_reader_of_other_cues(serve):
    reordered = Model(load_model().to_dict() | {"cues": CUES[::-1]})
    with pytest.raises(InputError, match="give both the same model"):
        Guard(CueReader(serve(literal).model), model=reordered)
