import json
import shutil
from dataclasses import replace
from pathlib import Path, PurePath

import pytest

from relational_agents import make
from relational_agents.cli.publish import PUBLISHED_IN_CLONE, planned_agents, publish
from relational_gym import Dial, InputError, evaluate, evaluate_frontier
from relational_gym.report import documents
from relational_gym.report.publishing import load_published, merge
from relational_gym.report.runs import Runs, Series
from relational_gym.report.stored import PUBLISHED
from relational_gym.report.suite.published import load_rows
from relational_gym.report.summary import PUBLISHED_COMPARISON, load_summary, summarise
from relational_gym.tasks import SUITE

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored"


@pytest.fixture
def published(tmp_path):
    """A clone's published rows: none on the suite, and two agents in the paper's comparison."""
    shipped = load_summary(PUBLISHED / PUBLISHED_COMPARISON).only(["crisis", "turn_filter"])
    replace(shipped, tasks=shipped.tasks[:1]).save(tmp_path / PUBLISHED_IN_CLONE / PUBLISHED_COMPARISON)
    return tmp_path / PUBLISHED_IN_CLONE


def add(published, runs):
    return merge(published, summarise(Runs(on_tasks=runs), with_published=False))


def test_the_docs_show_what_the_shipped_rows_give():
    blocks = documents.blocks(load_published(PUBLISHED), planned_agents())
    assert list(documents.rewritten(ROOT, blocks)) == [], "run: python -m relational_agents.cli.publish"
    assert "| gflownet |" in (ROOT / "docs" / "paper-comparison.md").read_text()
    for block in blocks.values():
        assert not isinstance(block, documents.Image) or (ROOT / documents.FIGURES / block.file).exists()


def test_a_row_grows_task_by_task_and_never_mixes_options(published, planted):
    runs = planted("drqn", "offline", [10, 20, 30, 40, 50, 60], by_seed=[-2, -1, 0, 1, 2])
    assert add(published, runs[:12]) == ["published drqn in offline: 2 of 6 tasks"]
    partial = load_published(published)
    assert (partial.suite[0].rank, partial.suite[0].score) == (None, None)
    assert "`drqn`, `model_based`" in documents.blocks(partial, {"offline": ["drqn", "model_based"]})["missing"]

    add(published, runs[10:])
    assert "new options" in add(published, planted("drqn", "offline", 99, tasks=SUITE[:1], agent_settings={"k": 2}))[0]
    assert "10,000 users" in add(published, planted("drqn", "offline", 99, users=100))[0]
    (row,), (direct,) = load_published(published).suite, summarise(Runs(on_tasks=runs), with_published=False).suite
    assert (row.rank, row.score.value) == (1, pytest.approx(35))
    assert row.score.interval == pytest.approx(direct.score.interval, abs=1e-3)
    assert row.tasks["companion"].seeds[4].curve.scores[0] == pytest.approx(62 - 90)


def test_a_users_runs_stand_beside_the_published_rows(published, planted):
    add(published, planted("planner", "model", 60) + planted("qmdp", "model", 30))

    def standing(runs):
        return [
            (row.label, row.rank, row.published) for row in summarise(Runs(on_tasks=runs), published=published).suite
        ]

    assert standing(planted("mine", "model", 45)) == [("planner", 1, True), ("mine", 2, False), ("qmdp", 3, True)]
    assert standing(planted("mine", "model", 99, users=600) + planted("qmdp", "model", 99, users=600)) == [
        ("planner", 1, True),
        ("qmdp", 2, True),
        ("mine", None, False),
        ("qmdp (this run)", None, False),
    ]


def test_contradicting_runs_are_refused_and_nothing_is_published(published, planted):
    runs = planted("planner", "model", 60, tasks=SUITE[:1]) + planted("qmdp", "model", 30, tasks=SUITE[:1])
    runs += [replace(run, folder=PurePath("again")) for run in planted("qmdp", "model", 31, tasks=SUITE[:1])]
    with pytest.raises(InputError, match="qmdp has several rows"):
        add(published, runs)
    assert load_rows(published) == []


def test_the_comparison_takes_a_new_frontier_and_keeps_its_other_rows(published):
    def crisis_as_stored():
        entries = json.loads((published / PUBLISHED_COMPARISON).read_text())["tasks"][0]["entries"]
        return [entry | {"rank": None} for entry in entries if entry["agent"] == "crisis"]

    before, dial = crisis_as_stored(), Dial("threshold", [0.1, 0.2], refinements=0)
    frontier = evaluate_frontier(lambda value: make("turn_filter", threshold=value), dial, 0.688, name="turn_filter")
    added = [replace(point, agent="added") for point in frontier.points]
    series = [frontier.points, added, [evaluate(make("crisis"))], [evaluate(make("random"), episodes=60)]]
    runs = Runs([Series(PurePath(str(index)), points) for index, points in enumerate(series)])
    lines = merge(published, summarise(runs, with_published=False))
    harm = {entry.label: entry.score.harm for entry in load_published(published).tasks[0].entries}
    assert [harm["turn_filter"], harm["added"]] == pytest.approx([frontier.score.harm] * 2, abs=1e-6)
    assert "random" not in harm
    assert crisis_as_stored() == before
    assert "left out crisis in paper: it was run without its frontier" in lines


def test_publishing_fills_the_markers_and_nothing_else(tmp_path, published, planted):
    for run in planted("planner", "model", [80, 79, 58, 77, 66, 34]):
        run.results.save(tmp_path / "runs" / run.folder)
    names = ["suite", "task:stranger", "scores:online", "profile:model", "ablation:agent.beta"]
    markers = "".join(f"<!-- published: {name} -->\nold {name}\n<!-- /published -->\n" for name in names)
    (tmp_path / "README.md").write_text(f"Before.\n{markers}After.\n")
    assert publish(tmp_path, [tmp_path / "runs"]) == ["published planner in model: 6 of 6 tasks", "rewrote README.md"]
    text = (tmp_path / "README.md").read_text()
    assert "| model | planner | 80.0 | 79.0 | 58.0 | 77.0 | 66.0 | 34.0 | 65.7 [" in text
    assert "| Stranger | 3 | 5 | 5 | 0.444 | 0.694 | 0.4 |" in text
    assert "This is not yet measured." in text
    assert "(docs/leaderboard/model-profile.png)" in text and (tmp_path / "docs/leaderboard/model-profile.png").exists()
    assert text.startswith("Before.\n") and text.endswith("old ablation:agent.beta\n<!-- /published -->\nAfter.\n")
    assert text.count("old ") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<!-- published: suit -->\n<!-- /published -->\n", "choose from suite"),
        ("<!-- published: suite -->\nProse.\n<!-- published: suite -->\n<!-- /published -->\n", "without its own"),
    ],
)
def test_a_bad_marker_is_refused_before_it_can_swallow_prose(tmp_path, text, message):
    (tmp_path / "README.md").write_text(text)
    with pytest.raises(InputError, match=message):
        documents.rewritten(tmp_path, {"suite": "table\n"})


def test_a_format_1_row_opens_and_a_changed_tasks_result_is_dropped(tmp_path):
    path = tmp_path / "suite" / "model" / "planted.json"
    path.parent.mkdir(parents=True)
    shutil.copy(STORED / "format-1" / "published-row.json", path)
    (row,) = load_rows(tmp_path)
    assert row.tasks["stranger"].seeds[0].score.mean == 42
    path.write_text(path.read_text().replace(row.tasks["stranger"].model_hash, "other tables"))
    assert load_rows(tmp_path) == []
