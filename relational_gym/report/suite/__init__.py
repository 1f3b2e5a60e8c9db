"""The suite's leaderboard: scores by track and task, and how they compare."""
