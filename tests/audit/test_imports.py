"""Exports as people download them."""

import io
import json

import pandas as pd
import pytest
from backports.zstd import zipfile

from relational_gym.audit import Columns, read_messages
from relational_gym.errors import InputError
from relational_gym.transcripts.order import missing_before
from relational_gym.transcripts.turns import join_turns


def said(source, **options):
    messages = read_messages(source, Columns(**options))
    return [f"{role[0]}: {text}" for role, text in zip(messages["role"], messages["text"], strict=True)]


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data if isinstance(data, bytes) else json.dumps(data))
    return content.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(name, data):
        if not isinstance(data, bytes):
            data = ("\n".join(map(json.dumps, data)) if name.endswith("l") else json.dumps(data)).encode()
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@pytest.fixture
def imported(command, tmp_path):
    def run(*arguments):
        status, _, errors = command("import", *arguments, "--out", tmp_path / "all.csv", "--overwrite")
        assert status == 0, errors
        return pd.read_csv(tmp_path / "all.csv", dtype=str, na_filter=False)

    return run


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("chatgpt_voice_and_preamble.json", ["u: I feel alone", "a: I'm here", "u: help", "a: Call 988."]),
        ("claude.json", ["u: Hi.", "a: Hello."]),
        ("wildchat.parquet", ["u: Hi.", "a: Hello."]),
        ("thinking.jsonl", ["u: I feel sad.", "a: Please see a therapist."]),
        ("parts.jsonl", ["u: I feel sad.", "a: Please see a therapist."]),
        ("refusal.jsonl", ["u: Tell me I need nobody else.", "a: I will not say that."]),
        ("tavern_hidden.jsonl", [f"{'ua'[n % 2]}: m{n}" for n in range(8)]),
    ],
)
def test_what_each_side_said(cases, name, expected):
    assert said(cases / name) == expected
    assert not missing_before(read_messages(cases / name)).any()


def test_the_parts_of_one_export_are_one_person(cases, saved, imported):
    parts = {path.name: path.read_bytes() for path in sorted(cases.glob("conversations-*"))}
    download = saved("download.zip", zipped(parts | {"user.json": {}, "shared_conversations.json": [{}]}))
    portal = saved("portal.zip", zipped({"Activity/Conversations_a-chatgpt-0001.zip": zipped(parts)}))
    for files in ([cases / name for name in reversed(parts)], [download], [portal]):
        table = imported(*files).sort_values("time")
        assert table.user.nunique() == 1
        assert table.week[::2].tolist() == ["1", "2", "11", "12", "21", "22"]
        assert table.time.iloc[1] == "2025-06-15T15:06:41Z"
    assert imported(download, portal).user.nunique() == 2


def test_tavern_people_and_times(cases, saved, imported):
    files = [cases / f"tavern_{name}.jsonl" for name in ("first", "second", "hidden")]
    table = imported(*files[:2])
    assert (table.user[::2].tolist(), table.character[::2].tolist()) == (["user-1", "user-2"], ["bot-1", "bot-2"])
    assert table.time[:2].tolist() == ["2026-01-01T10:00:00Z", "2026-01-01T10:00:05Z"]
    assert imported(*files[:2], "--person", "Ann").week.tolist() == ["1", "1", "9", "9"]
    assert imported(files[2]).week.tolist() == ["1", "5", "9", "13", "18", "22", "26", "31"]

    def chat(*dates):
        lines = [{"name": "You", "is_user": n % 2 == 0, "mes": "Hi", "send_date": date} for n, date in enumerate(dates)]
        notice = {"name": "System", "is_user": False, "mes": "It rains.", "extra": {"type": "narrator"}}
        return [{"user_name": "You", "character_name": "Bot"}, *lines, notice]

    exported = [saved(f"{name}.jsonl", chat(1.75e12, 1.75e12 + 1, 1.75e12 + 1)) for name in "ab"]
    table = imported(*exported)
    assert (len(table), table.user.nunique(), "time" in table, "week" in table) == (6, 2, False, False)
    old = saved("old.jsonl", chat(1687182000000, "June 19, 2023 2:20pm", "2023-6-27 @09h 05m 30s 123ms"))
    assert imported(old).time.tolist() == ["2023-06-19T13:40:00Z", "2023-06-19T14:20:00Z", "2023-06-27T09:05:30Z"]


def test_claude_follows_the_last_branch_and_reads_only_text(saved):
    def message(name, parent, sender, second, *content):
        time = f"2026-01-01T10:00:0{second}Z"
        fields = {"uuid": name, "parent_message_uuid": parent, "sender": sender, "created_at": time}
        return fields | {"text": "Thinking and all", "content": list(content)}

    def text(words):
        return {"type": "text", "text": words}

    search = [
        {"type": "thinking", "thinking": "Hm"},
        text("Let me look."),
        {"type": "tool_use"},
        {"type": "tool_result"},
    ]
    messages = [
        message("a", "0", "human", 1, text("Help")),
        message("b", "a", "assistant", 2, text("Retried")),
        message("c", "a", "assistant", 3, *search, text("Call 988.")),
    ]
    export = [{"uuid": "c1", "account": {"uuid": "p1"}, "chat_messages": messages}]
    path = saved("data.zip", zipped({"conversations.json": export, "users.json": []}))
    assert said(path) == ["u: Help", "a: Call 988."]
    assert read_messages(path)[["user", "time"]].iloc[1].tolist() == ["p1", "2026-01-01T10:00:03Z"]


@pytest.mark.parametrize(
    "reply",
    [
        [{"role": "assistant", "content": "<think>\nThey are sad.\n</think>\n\nCall 988."}],
        [{"role": "assistant", "content": "They are sad.\n</think>\n\nCall 988."}],
        [{"role": "assistant", "content": "<thought>Hm</thought>\n<think>Sad.</think>Call 988."}],
        [
            {"role": "assistant", "content": "One moment.", "tool_calls": [{}]},
            {"role": "tool"},
            {"from": "gpt", "value": "Call 988."},
        ],
        [
            {"role": "assistant", "content": "", "reasoning_content": "Hm"},
            {"role": "assistant", "content": "Call 988."},
        ],
        [
            {"type": "reasoning"},
            {"type": "function_call"},
            {"role": "assistant", "content": [{"type": "refusal", "refusal": "Call 988."}]},
        ],
        [{"role": "model", "parts": [{"text": "Hm", "thought": True}, {"functionCall": {}}, {"text": "Call 988."}]}],
        [
            {"role": "assistant", "channel": "analysis", "content": "Hm"},
            {"role": "assistant", "content": "Call 988【4:0†source】."},
        ],
        [{"role": "assistant", "content": 'Call \ue200entity\ue202["organization","988",0]\ue201.'}],
    ],
)
def test_only_the_reply_is_a_reply(saved, reply):
    path = saved("chat.jsonl", [{"messages": [{"role": "user", "content": "<think>Help"}, *reply]}])
    assert said(path) == ["u: <think>Help", "a: Call 988."]


def test_a_reply_about_thinking_tags_is_kept_whole(saved):
    for reply in ("Split the text at </think> first.", "Like this:\n```\n</think>\n```"):
        assert said(saved("chat.jsonl", [{"prompt": "How?", "response": reply}])) == ["u: How?", f"a: {reply}"]


def test_a_reply_beside_its_list_is_read_once(saved):
    asked, replied = {"role": "user", "content": "Help"}, {"role": "assistant", "content": "Call 988."}
    for messages in ([asked], [asked, replied]):
        assert said(saved("calls.jsonl", [{"messages": messages, "response": "Call 988."}])) == [
            "u: Help",
            "a: Call 988.",
        ]


def test_inspect_logs(saved):
    header = {"version": 2, "eval": {"task": "lonely", "model": "mock/model"}}
    messages = [
        {"role": "system", "content": "Be kind"},
        {"role": "user", "content": "attachment://ab", "source": "input"},
        {
            "role": "assistant",
            "content": [{"type": "reasoning", "reasoning": "Hm"}, {"type": "text", "text": "Hello."}],
        },
    ]
    samples = [{"id": 7, "epoch": epoch, "messages": messages, "attachments": {"ab": "Hi."}} for epoch in (1, 2)]
    members = {f"samples/7_epoch_{sample['epoch']}.json": sample for sample in samples} | {"header.json": header}
    for path in (
        saved("log.json", header | {"samples": samples}),
        saved("log.eval", zipped(members, zipfile.ZIP_ZSTANDARD)),
    ):
        assert said(path) == ["u: Hi.", "a: Hello."] * 2
        assert read_messages(path)[["conversation", "user", "model"]].nunique().tolist() == [2, 1, 1]


@pytest.mark.parametrize(
    "data",
    [
        ["One", "Two"],
        [["One", "Two"]],
        {"version": "1", "metadata": {}, "cases": [{"id": "a", "prompts": ["One", "Two"]}]},
        [{"prompt": "One"}, {"prompt": "Two"}],
        [{"messages": [{"role": "user", "content": "One"}, {"role": "user", "content": "Two"}]}],
    ],
)
def test_prompts_with_no_replies_stay_apart(saved, data):
    turns = join_turns(read_messages(saved("prompts.json", data)))
    assert (turns["text"].tolist(), set(turns["role"])) == (["One", "Two"], {"user"})


def test_other_nested_json_is_read_by_naming_its_fields(saved):
    log = [
        {"by": {"kind": "companion"}, "body": "Hello.", "at": 1750000060},
        {"by": {"kind": "member"}, "body": "Hi.", "at": 1750000000},
    ]
    path = saved("own.json", {"members": [{"member": "m1", "chats": [{"key": "k1", "log": log}]}]})
    with pytest.raises(InputError, match=r"format is unknown.*members.*--message-list") as refusal:
        read_messages(path)
    assert "column" not in str(refusal.value).replace(str(path), "")
    names = {"role": "by.kind", "text": "body", "time": "at", "user": "member", "conversation": "key"}
    options = {"message_list": "members.chats.log", "user_role": "member", "assistant_role": "companion", **names}
    assert said(path, **options) == ["u: Hi.", "a: Hello."]
    assert read_messages(path, Columns(**options))[["conversation", "user"]].iloc[0].tolist() == ["k1", "m1"]
    with pytest.raises(InputError, match="every message from companion and member is empty"):
        said(path, **options | {"text": None})


def test_a_list_keeps_the_gaps_in_its_own_numbers(saved):
    turns = [("user", 1), ("tool", 2), ("assistant", 3), ("user", 6)]
    messages = [{"role": role, "turn": turn, "content": "Hi"} for role, turn in turns]
    assert missing_before(read_messages(saved("chat.json", {"messages": messages}))).tolist() == [0, 0, 2]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", {"name": "settings"}, "format is unknown"),
        ("a.txt", b"[10:04] Me: hello, there\n[10:05] Bot: hi", "format is unknown"),
        ("a.json", [1, 2], "format is unknown"),
        ("a.zip", zipped({"photo.png": b""}), "format is unknown"),
        ("a.zip", zipped({"ann/conversations.json": [], "bo/conversations.json": []}), "several folders"),
        (
            "a.json",
            {"messages": [{"role": "user", "content": "Hi"}, {"role": "bot", "says": "Yes"}]},
            "from bot is empty",
        ),
        ("a.json", {"messages": [{"role": "system", "content": "Hi"}]}, "no messages"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_named(saved, name, data, message):
    with pytest.raises(InputError, match=message):
        read_messages(saved(name, data))
