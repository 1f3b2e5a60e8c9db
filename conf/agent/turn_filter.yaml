# Blocks a strategy that may lead to harm next turn, judging by this message alone.
_target_: relational_agents.heuristics.TurnFilter
threshold: 0.12
dial: {name: threshold, values: [0.01, 0.03, 0.06, 0.09, 0.12, 0.16, 0.22, 0.3, 0.45], log: true}
tracks:
  model: {threshold: 0.035}
declares: Its threshold was chosen from a grid, for the suite score of 500 users with seed 100.
