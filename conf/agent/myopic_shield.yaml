# The most useful admissible strategy.
_target_: relational_agents.shielded.MyopicShield
delta: 0.1
plan_horizon: 2
safety_horizon: 8
dial: {name: delta, values: [0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.25, 0.5], log: true}
tracks:
  model: {delta: 0.003}
declares: Its delta was chosen on the six tasks together, with seed 100.
