# The paper's controller. The network also sees the admissible-plan mask, so one network serves every delta.
_target_: relational_agents.gflownet.GFlowNet
delta: 0.1
samples: 64
plan_horizon: 2
safety_horizon: 8
beta: 1.0
steps: 4000  # gradient steps
training_deltas: [0.004, 0.6]  # drawn log-uniformly
sees_mask: true
hidden: [64, 64]
log_z_hidden: [32]
batch_size: 256
learning_rate: 0.003
log_z_learning_rate: 0.01
decay: true  # cosine, to zero
exploration: 0.1  # share of each training step's choice that is uniform over the admissible strategies
dial: {name: delta, values: [0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.25, 0.5], log: true}
tracks:
  model: {delta: 0.01, steps: 1000}
declares: Its delta is that of perfect_sampler, which was chosen on the six tasks together, with seed 100.
