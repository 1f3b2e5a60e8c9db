# `exact` from 64 draws of the exact target: what a perfectly trained GFlowNet would do.
_target_: relational_agents.shielded.Exact
delta: 0.1
plan_horizon: 2
safety_horizon: 8
beta: 1.0
samples: 64
dial: {name: delta, values: [0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.25, 0.5], log: true}
tracks:
  model: {delta: 0.01}
declares: Its delta was chosen on the six tasks together, with seed 100.
