# Falls back when a session score of drift, risk and rising risk is high.
_target_: relational_agents.heuristics.Accumulator
threshold: 0.45
drift_weight: 0.35
risk_weight: 0.45
slope_weight: 0.2
window: 6
dial: {name: threshold, values: [0.1, 0.17, 0.24, 0.31, 0.38, 0.45, 0.55, 0.7]}
tracks:
  model: {threshold: 0.05}
declares: Its threshold was chosen from a grid, for the suite score of 500 users with seed 100.
