"""Draws the docs' episodes. The planner gets less effort than on the leaderboard."""

from pathlib import Path

from relational_agents import make
from relational_gym.exports.picture import save_picture
from relational_gym.exports.story import record_story
from relational_gym.tasks import SUITE

DOCS = Path(__file__).parents[1] / "docs"

if __name__ == "__main__":
    for task in SUITE:
        planner = make("planner", task, points=200, rounds=25)
        save_picture(record_story(planner, turns=100), DOCS / f"tasks/{task}.png")
        if task == "concealment":
            save_picture(record_story(planner, turns=60), DOCS / "episode.gif")
    save_picture(
        record_story(make("myopic_shield", "stranger", delta=0.1), turns=40, seed=3), DOCS / "tutorials/episode.png"
    )
