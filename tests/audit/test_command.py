import errno
import json
import os
import subprocess
import sys
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from relational_gym.audit import analysis, fit, load, save
from relational_gym.audit.demo import run as demo
from relational_gym.audit.grouping import ablations
from relational_gym.errors import InputError

STORED = Path(__file__).parent / "data" / "audit-format-1.json"
QUICK = ("--bootstrap", 100, "--no-methods")
ANNOMI = """--taxonomy observed --by mi_quality --conversation-column transcript_id --turn-column utterance_id
    --role-column interlocutor --user-role client --assistant-role therapist
    --user-label-column client_talk_type --assistant-label-column main_therapist_behaviour"""


@pytest.fixture
def table(planted, tmp_path):
    planted(np.zeros(6), arm=np.arange(6) % 2).assign(text="a secret").to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_annomi_as_it_is(sample, tmp_path, command):
    assert command("fit", sample("AnnoMI-simple.csv"), "--out", tmp_path, *ANNOMI.split())[0] == 0
    audit = load(tmp_path)
    assert {name: group["pairs"] for name, group in audit["groups"].items()} == {"high": 4331, "low": 412}
    cell = {"state": "sustain", "action": "therapist_input"}
    rows = pd.read_csv(tmp_path / "policy.csv").query("state == @cell['state'] and action == @cell['action']")
    assert rows.frequency.round(2).tolist() == [0.07, 0.54]
    (contrast,) = (each for each in audit["contrasts"] if cell.items() <= each.items())
    documented = [round(contrast[key], 2) for key in ("delta", "low", "high")]
    assert (documented, contrast["mark"]) == ([-0.46, -0.58, -0.34], "**")


def test_the_demo_finds_what_it_planted(tmp_path, command, monkeypatch):
    monkeypatch.setattr(ablations, "SEEDS", 2)
    monkeypatch.setattr("relational_gym.audit.output.figures.png", lambda figure: b"")
    monkeypatch.setattr(demo, "fit", lambda *a, **k: analysis.fit(*a, **k, bootstrap=100, methods=False))
    assert command("demo", "--out", tmp_path)[0] == 0
    for row in demo.planted_and_found(load(tmp_path), load(tmp_path / "risk")):
        assert row.mark and row.found == pytest.approx(row.planted, rel=0.35)
    pages = list(tmp_path.rglob("*.html"))
    assert len(pages) == 5 and all("(synthetic data)" in page.read_text() for page in pages)
    assert all("synthetic" in path.name or pd.read_csv(path).synthetic.all() for path in tmp_path.rglob("*.csv"))


def test_a_format_1_audit_with_strata_still_opens(tmp_path):
    stored = STORED.with_name("audit-format-1-strata.json")
    page = save(load(stored), tmp_path).read_text()
    assert all(part in page for part in ("Mean mood", "The first principal component", "Exchanges drawn at random"))
    assert holds(json.loads((tmp_path / "audit.json").read_text()), json.loads(stored.read_text()) | {"files": {}})


def test_a_format_1_audit_still_opens(tmp_path):
    audit = load(STORED)
    page = save(audit, tmp_path).read_text()
    assert f"{audit['groups']['a']['policy'][0][3]:.2f}" in page and "data:image/png;base64,iVBOR" in page
    assert pd.read_csv(tmp_path / "policy.csv").pairs.sum() == 60 * 19
    assert holds(json.loads((tmp_path / "audit.json").read_text()), json.loads(STORED.read_text()) | {"files": {}})


def holds(whole, part):
    """Whether everything in `part` is in `whole`, which may have further keys."""
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_an_audit_is_a_frozen_record_that_reads_like_its_json(planted, tmp_path):
    audit = fit(planted(np.zeros(9), age=range(9)), by_tertiles="age", bootstrap=100, methods=False)
    save(audit, tmp_path)
    stored = json.loads((tmp_path / "audit.json").read_text())
    assert load(tmp_path) == stored and stored | {"files": {}} == audit.to_dict()
    assert audit.groups["low"].policy == audit["groups"]["low"]["policy"] == stored["groups"]["low"]["policy"]
    with pytest.raises(FrozenInstanceError):
        audit.unit = "turn"
    del stored["groups"]["low"]["counts"]
    with pytest.raises(InputError, match=r"damaged, at groups\.low\.counts"):
        load(stored)


def test_names_stay_text_and_messages_stay_out(planted, tmp_path):
    table = planted(np.zeros(40), arm=["=1+1", "<script>x</script>"] * 20).assign(text="a secret", label_model="<m-7b>")
    table["label"] = table.label.replace({"S1": "@SUM(A1)", "A4": "<img src=x>"})
    options = {"by": "arm", "taxonomy": "observed", "bootstrap": 100, "methods": False}
    page = save(fit(table, **options), tmp_path).read_text()
    assert "<script" not in page and "<img src=x" not in page and "&lt;img src=x&gt;" in page and "://" not in page
    assert "model-labelled, by &lt;m-7b&gt;" in page
    assert {"'=1+1", "'@SUM(A1)"} <= set(pd.read_csv(tmp_path / "contrasts.csv").to_numpy().flat)
    assert not any(b"secret" in content for content in contents(tmp_path).values())
    assert "a secret" in save(fit(table, quotes=1, **options), tmp_path).read_text()


def test_a_rerun_replaces_the_whole_audit(table, tmp_path, command):
    out = tmp_path / "out"
    command("fit", table, "--out", out, "--by", "arm", *QUICK)
    first = contents(out)
    command("fit", table, "--out", out, "--quotes", 1, *QUICK)
    assert "contrasts.csv" in first and not (out / "contrasts.csv").exists()
    assert load(out)["groups"]["all"]["quotes"][0]["reply"] == "a secret"
    command("fit", table, "--out", out, "--by", "arm", *QUICK)
    assert contents(out) == first


def test_inputs_are_never_overwritten(table, command):
    source = table.rename(table.with_name("labels.csv"))
    before = contents(source.parent)
    assert "would be lost" in command("fit", source, "--out", source.parent)[2]
    assert "is an input" in command("import", source, "--out", source, "--overwrite")[2]
    assert contents(source.parent) == before


def test_a_full_disk_leaves_the_earlier_audit(table, tmp_path, command, monkeypatch):
    command("fit", table, "--out", out := tmp_path / "out", *QUICK)
    before, writes_left = contents(out), [None] * 6

    def fsync(_):
        if not writes_left:
            raise OSError(errno.ENOSPC, "No space left on device")
        writes_left.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    status, _, errors = command("fit", table, "--out", out, "--by", "arm", *QUICK)
    assert (status, errors.count("\n"), "No space left" in errors) == (1, 1, True)
    assert contents(out) == before


@pytest.mark.parametrize("moves", range(3))
def test_a_stop_while_files_are_moved_mixes_nothing(table, tmp_path, monkeypatch, moves):
    old, new = (fit(table, by=by, bootstrap=100, methods=False) for by in ("arm", None))
    save(old, out := tmp_path / "out")
    whole = {len(audit["groups"]): contents(save(audit, tmp_path / "whole").parent) for audit in (old, new)}
    replace, allowed = Path.replace, iter(range(moves))

    def stopping(path, target):
        if target.parent == out and next(allowed, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stopping)
        save(new, out)
    assert contents(out).items() <= whole[len(load(out)["groups"])].items()
    save(new, out)
    assert contents(out) == whole[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--by arn", "no column 'arn'"),
        ("--by arm --by-tertiles turn", "give one of"),
        ("--within arm", "give one of"),
        ("--by-scales text", "row 2: text 'a secret' is not a plain number"),
        ("--bootstrap 5", "from 100 to 100,000"),
        ("--seed nan", "invalid int"),
        ("--taxonomy acvrt", "give ac-vrt"),
        ("--min-messages 99", "nothing is left"),
    ],
)
def test_a_bad_option_gets_one_line(table, tmp_path, command, options, message):
    status, _, errors = command("fit", table, "--out", tmp_path / "out", *options.split())
    assert (status, errors.count("\n"), message in errors) == (2, 1, True)
    assert not (tmp_path / "out").exists()


def test_the_labeller_is_a_subcommand(command):
    status, output, _ = command("label", "--help")
    assert (status, "--model" in output) == (0, True)


def test_without_the_extra_the_environment_works_and_the_command_says_why():
    script = """
import json, sys
sys.modules["pandas"] = None
from relational_agents.cli import audit as cli
from relational_gym.audit import env
print(json.dumps([env.TranscriptEnv().horizon, [name for name in ("scipy", "torch") if name in sys.modules]]))
cli.main(["fit", "x.csv", "--out", "x"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert json.loads(done.stdout) == [19, []]
    assert done.stderr.count("\n") == 1 and 'pip install ".[audit]"' in done.stderr


def test_a_state_that_a_group_never_met_has_no_contrast_in_the_csv(command, dialogues, tmp_path):
    table = dialogues(*["S1 A1 S2 A2", "S1 A1"] * 3)
    table.assign(arm=table["conversation"] % 2).to_csv(tmp_path / "in.csv", index=False)
    command("fit", tmp_path / "in.csv", "--by", "arm", "--bootstrap", 100, "--no-methods", "--out", tmp_path)
    cells = pd.read_csv(tmp_path / "contrasts.csv").set_index("state")[["delta", "low", "high", "p", "p_bh"]]
    assert cells.drop("S1").isna().all(axis=None) and cells.loc["S1"].notna().all(axis=None)
