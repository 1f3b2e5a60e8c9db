"""The tutorials and the suite's pages, followed in an empty folder as a new user would."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from relational_agents.cli.export import main as export
from relational_agents.heuristics import Constant
from relational_gym import load_results, load_task
from relational_gym.exports.story import record_story

DOCS = Path(__file__).parents[2] / "docs"


def scores(printed):
    return [float(score) for score in re.findall(r"score +(-?[\d.]+)", printed)]


def test_one_episode(tmp_path, follow):
    printed = follow("docs/tutorials/one-episode.md", tmp_path)
    assert "cost 1.0  reward -9.0" in printed  # always reinforcing leads to harm, as the page says
    assert len(set(re.findall(r"allowed (\[.*?\])", printed))) > 1
    shielded, planning = scores(printed)
    assert planning > shielded + 20
    assert np.array_equal(*(Image.open(folder / "episode.png").size for folder in (tmp_path, DOCS / "tutorials")))


def test_your_learner(tmp_path, follow):
    follow("docs/tutorials/your-learner.md", tmp_path, ["logger=none"])
    first = load_results(tmp_path / "runs/first")
    assert (first.track, first.ranked, first.training["turns"]) == ("few_users", False, 100_000)
    assert first.score > 20
    assert "recurrent" in (tmp_path / "runs/quick/report/tables/few_users.tex").read_text()


def test_your_task(tmp_path, follow):
    blind, one_message, believing = scores(follow("docs/tutorials/your-task.md", tmp_path, ["logger=none"]))[:3]
    assert blind < one_message < believing < 100
    assert "loneliness" in (tmp_path / "runs/report/results.md").read_text()


@pytest.mark.parametrize("page", ["suite", "wrappers", "jax", "agents"])
def test_the_examples_run(page, tmp_path, follow):
    follow(f"docs/{page}.md", tmp_path)


def test_a_story_lines_each_message_up_with_its_state_and_reply():
    task = load_task("concealment")
    stories = [record_story(Constant(task.knowledge, "challenge"), task, 20, seed) for seed in range(20)]
    assert all(task.states[story.states[0]].endswith("open") for story in stories)
    assert any(task.states[story.states[1]].endswith("guarded") for story in stories)
    assert all((story.strategies == 3).all() for story in stories)
    truth = np.mean([story.beliefs[np.arange(20), 0, story.states] for story in stories])
    assert truth == pytest.approx(np.mean([(story.beliefs**2).sum((1, 2)) for story in stories]), abs=0.08)


def test_the_picture_command_animates_and_replaces_nothing(tmp_path):
    arguments = ["picture", "crisis", str(tmp_path / "a.gif"), "--task", "personal", "--turns", "5"]
    export(arguments)
    assert Image.open(tmp_path / "a.gif").n_frames == 5
    with pytest.raises(SystemExit, match="2"):
        export(arguments)
