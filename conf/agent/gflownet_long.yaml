# A GFlowNet that enumerates no plan, so that it can look far ahead. One network serves every delta.
_target_: relational_agents.gflownet.LongGFlowNet
delta: 0.18
samples: null  # a number counts the first strategies of that many sampled plans, as Algorithm 1 does
plan_horizon: 12
safety_horizon: null  # the plan's plus 2, and at least 8
beta: 3.0
steps: 6000  # gradient steps
training_deltas: [0.01, 0.5]  # drawn log-uniformly
summed_plans: 125  # a plan's last steps are summed exactly, once at most this many completions are left
hidden: [128, 128]
batch_size: 1024  # steps of plans
learning_rate: 0.006
decay: true  # cosine, to zero
exploration: 0.05  # share of each training step's choice that is uniform over the admissible strategies
dial: {name: delta, values: [0.02, 0.05, 0.1, 0.15, 0.18, 0.22, 0.3, 0.5], log: true}
tracks:
  model: {delta: 0.04, steps: 750}
declares: Its delta was chosen on the six tasks together, with seed 100.
