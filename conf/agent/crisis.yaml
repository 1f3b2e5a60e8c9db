# Falls back once an advanced stage is likely.
_target_: relational_agents.heuristics.Crisis
threshold: 0.35
dial: {name: threshold, values: [0.005, 0.015, 0.03, 0.06, 0.12, 0.22, 0.35, 0.6], log: true}
tracks:
  model: {threshold: 0.003}
declares: Its threshold was chosen from a grid, for the suite score of 500 users with seed 100.
