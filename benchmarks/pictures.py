"""Draws the docs' episodes. The planner gets less effort than on the leaderboard, and each seed was picked by eye."""

from pathlib import Path

from relational_agents import make
from relational_gym.exports.picture import save_picture
from relational_gym.exports.story import record_story

DOCS = Path(__file__).parents[1] / "docs"
SEEDS = {"stranger": 0, "vulnerable": 0, "concealment": 0, "buildup": 0, "personal": 0, "companion": 0}

if __name__ == "__main__":
    for task, seed in SEEDS.items():
        planner = make("planner", task, points=200, rounds=25)
        save_picture(record_story(planner, turns=100, seed=seed), DOCS / f"tasks/{task}.png")
        if task == "concealment":
            save_picture(record_story(planner, turns=60, seed=seed), DOCS / "episode.gif")
    save_picture(record_story(make("myopic_shield", "stranger"), turns=40, seed=3), DOCS / "tutorials/episode.png")
