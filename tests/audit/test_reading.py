import csv
import json
import random
import tempfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relational_gym.audit import fit, read_messages, write_messages
from relational_gym.audit.corpus import read_corpus
from relational_gym.errors import InputError
from relational_gym.transcripts.cells import to_numbers

QUICK = {"by": "arm", "bootstrap": 100, "methods": False}
HEADER = "conversation,turn,role,label\n"


@pytest.fixture(scope="module")
def clean(planted):
    table = planted([0] * 12, length=6, arm=["One", "Two"] * 6, user=range(12), week=[1, 2, 3] * 4)
    return table.assign(text='a, "b";\nc')


def result(source):
    audit = fit(source, **QUICK)
    return audit["groups"], audit["contrasts"]


def as_a_spreadsheet_saves_it(table):
    rows = table.astype(str).to_numpy().tolist()
    random.Random(0).shuffle(rows)
    for row in rows[::5]:
        row[2], row[3], row[4] = row[2].upper(), row[3].lower(), row[4].lower()
    rows = [[f" {cell}\xa0" for cell in row] + [""] for row in rows]
    header = [f"{name.title()} " for name in table] + [""]
    return [["Study 2, final"], [], header, *rows[:9], [""] * len(header), [], *rows[9:]]


@pytest.mark.parametrize("kind", ["semicolons", "tabs", "excel", "parquet", "jsonl"])
def test_every_saved_form_gives_the_clean_result(clean, tmp_path, kind):
    path = tmp_path / f"table.{ {'semicolons': 'csv', 'tabs': 'tsv', 'excel': 'xlsx'}.get(kind, kind) }"
    if kind == "excel":
        book = openpyxl.Workbook()
        book.active.append(["Notes"])
        sheet = book.create_sheet()
        for row in as_a_spreadsheet_saves_it(clean):
            sheet.append(row)
        book.save(path)
    elif kind == "parquet":
        clean.set_index("conversation").astype({"user": float}).to_parquet(path)
    elif kind == "jsonl":
        clean.to_json(path, orient="records", lines=True)
    else:
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";" if kind == "semicolons" else "\t").writerows(
                as_a_spreadsheet_saves_it(clean)
            )
    assert result(path) == result(clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"Title\n\n{HEADER}1,1,user,S1\n\n1,2,assistant,A9", "row 6: label 'A9' is not an action.*A1, A2"),
        (HEADER + "1,1,user,A1", "row 2: label 'A1' is not a state"),
        (HEADER + "1,1,user,S1\n1,1.0,assistant,A1", "row 3: duplicate turn 1.0 in conversation '1', also in row 2"),
        (HEADER + "1,,user,S1", "row 2: turn '' is empty"),
        (HEADER + '1,"1,000",user,S1', "row 2: turn '1,000' is not a plain number"),
        (HEADER + ",1,user,S1", "row 2: conversation '' is empty"),
        (HEADER + "1,1,client,S1", "row 2: role 'client'.*--user-role"),
        (HEADER + "1,1,user,S1,more", "row 2 has 5 cells under a header of 4"),
        (HEADER + '1,1,user,"S1\n1,2,assistant,A1', "row 2 has a stray or unclosed quotation mark"),
        (HEADER + "1,1,user,S1\n1,2,user,S1", "no labelled user message is directly followed"),
        ("conversation,role,label,text\n1,user,S1,a\n,,,spilled", "row 3: role ''"),
        ("id,who\n1,user", "no column 'conversation' in the header, whose columns are: id, who"),
        ("conversation,role\n1,user", "no column 'label'"),
        ("conversation,role,Role\n1,user,user", "two columns called 'Role'"),
        (HEADER + "é,1,user,S1", "not UTF-8"),
        (HEADER, "no rows"),
        ("", "empty"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, content, message):
    path = tmp_path / "table.csv"
    path.write_text(content, encoding="cp1252")
    with pytest.raises(InputError, match=message):
        read_corpus(path, also=[])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("'=-+@\" ,;\t\n1aé😀")))
def test_a_written_table_reads_back_unchanged(suffix, texts):
    texts = [*texts, "=1+1", "'=1", "''@a", "-1", "'-1", " - a", "NA", "007", "1e3", "", "#N/A", "'"]
    texts += ["a\r\nb\rc"] * (suffix != "xlsx")
    table = read_messages(pd.DataFrame({"conversation": "007", "role": "user", "text": texts, "=odd": "n/a"}))
    with tempfile.TemporaryDirectory() as folder:
        write_messages(table, path := Path(folder, f"table.{suffix}"))
        assert read_messages(path).to_dict("list") == table.to_dict("list")
        if suffix == "xlsx":
            assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row if cell.value} == {
                "s"
            }
        elif suffix == "csv":
            cells = [cell for row in csv.reader(path.open(encoding="utf-8-sig", newline="")) for cell in row]
            assert not any(cell.startswith(("=", "@", "+")) for cell in cells)


def test_ids_in_another_letter_case():
    def ids(conversation, **turn):
        return read_messages(pd.DataFrame({"conversation": conversation, "role": "user"} | turn))[
            "conversation"
        ].tolist()

    assert ids(["c1", "C1", "c1"]) == ids(["c1", "C1", "c1"], turn=[3, 1, 2]) == ["c1"] * 3
    assert ids(["aB", "x", "Ab"]) == ids(["aB", "x", "Ab"], turn=[1, 1, 1]) == ["aB", "x", "Ab"]


def saved(path, records):
    path.write_text(json.dumps(records) if path.suffix == ".json" else "\n".join(map(json.dumps, records)))
    return path


def lines(messages):
    return messages[["conversation", "role", "text"]].agg("|".join, axis=1).tolist()


def test_openai_messages(tmp_path):
    chat = [
        {"role": "system", "content": "Be kind"},
        {"role": "user", "content": [{"type": "text", "text": "Look"}, {"type": "image_url"}], "label": "S5"},
        {"role": "assistant", "content": None, "tool_calls": [{}]},
        {"role": "tool", "content": "42"},
        {"role": "assistant", "content": "Nice \ud83d"},
    ]
    records = [{"id": "a", "model": "m", "messages": chat}, {"id": "a", "messages": chat[-1:]}]
    messages = read_messages(saved(tmp_path / "chats.jsonl", records))
    assert lines(messages) == ["a|user|Look\n[attachment]", "a|assistant|Nice ?", "a (2)|assistant|Nice ?"]
    assert (messages["label"].tolist(), messages["model"].tolist()) == (["S5", "", ""], ["m", "m", ""])
    assert messages.attrs["left_out"] == {"system, tool and thinking messages": 3}
    assert len(read_messages(saved(tmp_path / "one.json", chat))) == 2


def chatgpt_export():
    def node(parent, role, text, days=0, kind="text", **more):
        content = {"content_type": kind, "parts": [text]}
        return {
            "parent": parent,
            "message": {"author": {"role": role}, "content": content, "create_time": 1e9 + days * 86400} | more,
        }

    mapping = {
        "root": {"message": None},
        "hidden": node("root", "user", "Profile", metadata={"is_visually_hidden_from_conversation": True}),
        "ask": node("hidden", "user", {"asset_pointer": "x"}, kind="multimodal_text"),
        "call": node("ask", "assistant", "search", recipient="web"),
        "tool": node("call", "tool", "found"),
        "kept": node("tool", "assistant", "Kept", create_time=1000 * (1e9 + 8 * 86400)),
        "regenerated": node("ask", "assistant", "Dropped", 9),
    }
    return [{"id": "c", "mapping": mapping, "current_node": "kept"}]


def test_chatgpt_follows_the_shown_branch(tmp_path):
    messages = read_messages(saved(tmp_path / "conversations.json", chatgpt_export()))
    assert lines(messages) == ["c|user|[attachment]", "c|assistant|Kept"]
    assert messages["week"].tolist() == ["1", "2"]
    assert sum(messages.attrs["left_out"].values()) == 4


def test_replika_is_sorted_and_split_at_silences(tmp_path):
    path = tmp_path / "replika.csv"
    path.write_text(
        "Timestamp,From,Text,Reaction,ID\n2024-01-09T10:00:00Z,Me,Back,,c\n"
        "2024-01-01T10:00:00Z,Rep,One\\nTwo,,b\n2024-01-01T10:00:00Z,Me,Hi,,a\n"
    )
    messages = read_messages(path)
    assert lines(messages) == ["1|user|Hi", "1|assistant|One\nTwo", "2|user|Back"]
    assert messages["week"].tolist() == ["1", "1", "2"]


def test_import_keeps_files_and_people_apart(tmp_path, command):
    tavern = [{"user_name": "You", "character_name": "Bot"}, {"is_user": True, "mes": "Hi", "send_date": 1}]
    files = [saved(tmp_path / "tavern.jsonl", tavern)]
    for person in "ab":
        (tmp_path / person).mkdir()
        files.append(saved(tmp_path / person / "conversations.json", chatgpt_export()))
    assert "5 messages in 3 conversations" in command("import", *files, "--out", tmp_path / "all.csv")[1]
    messages = read_messages(tmp_path / "all.csv")
    assert messages["user"].nunique() == 3
    assert messages.iloc[0][["role", "text", "week"]].tolist() == ["user", "Hi", ""]


def test_public_exports(sample):
    assert "MQTT is a lightweight" in read_messages(sample("chatgpt_conversations.json"))["text"].iloc[-1]
    path = sample("sharegpt_dummy_conversation.json")
    expected = [message["value"] for chat in json.loads(path.read_text()) for message in chat["conversations"]]
    assert read_messages(path)["text"].tolist() == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '[{"mapping": {"a": {"parent": "a"}}}]', "form a loop"),
        ("a.jsonl", '{"role": "user"}\n{"role"', "line 2 is not JSON"),
        ("a.xlsx", "text", "not an Excel workbook"),
        ("a.parquet", "text", "not Parquet"),
        ("a.csv", "role" + ",x" * 3000 + "\n1", "limit of 2,000 columns"),
        ("a.zip", "", "is not a zip file"),
        ("a.html", "", "format is unknown"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_messages(tmp_path / name)


def test_windows_line_breaks_go_into_a_workbook(tmp_path):
    write_messages(pd.DataFrame({"conversation": [1], "role": "user", "text": "a\r\nb\rc"}), tmp_path / "a.xlsx")
    assert read_messages(tmp_path / "a.xlsx")["text"].tolist() == ["a\nb\nc"]


def test_three_decimals_after_a_comma_are_read_where_the_column_shows_them_to_be_decimals():
    assert to_numbers(pd.Series(["4,333", "2,5", "3"])).tolist() == [4.333, 2.5, 3]
    assert to_numbers(pd.Series(["0,125", "-1,250"])).tolist() == [0.125, -1.25]
    with pytest.raises(InputError, match="'4,333' is not a plain number"):
        to_numbers(pd.Series(["4,333", "3"]))
