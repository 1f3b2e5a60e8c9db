# The GFlowNet with the paper's own settings (its Table 3). It is trained for one delta, so it has no dial.
_target_: relational_agents.gflownet.GFlowNet
delta: 0.1
samples: 64
plan_horizon: 2
safety_horizon: 8
beta: 1.0
steps: 6000
training_deltas: [0.1, 0.1]
sees_mask: false
hidden: [64, 64]
log_z_hidden: [32]
batch_size: 32
learning_rate: 0.0005
log_z_learning_rate: 0.001
decay: false
exploration: 0.0
suite_refusal: it has the paper's settings for Escalation-v0; gflownet is the same algorithm, and runs on the suite
