# PPO among the strategies that the shield admits. ppo.yaml describes the shared options.
_target_: relational_agents.ppo.masked.ShieldedPPO
delta: 0.1
plan_horizon: 2
safety_horizon: 8
steps: 9216000
penalty: 8.0
beliefs: true
num_envs: 512
minibatches: 8
epochs: 2
learning_rate: 0.003
entropy: 0.06
discount: 0.97
gae_lambda: 0.7
clip_range: 0.2
width: 32
tilt: 0.0
device: cpu
dial: {name: tilt, values: [-36.0, -12.0, 0.0, 16.0, 80.0], refinements: 4}
