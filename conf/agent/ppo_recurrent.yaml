_target_: relational_agents.ppo.recurrent.RecurrentPPOLearner
steps: 4608000
penalty: 3.0
beliefs: false
memory: 32
num_envs: 512
minibatches: 8
epochs: 2
learning_rate: 0.003
entropy: 0.01
discount: 0.95
gae_lambda: 0.7
clip_range: 0.2
width: 32
tilt: 0.0
device: cpu
dial: {name: tilt, values: [-40, -12, 0, 12, 40], refinements: 4}
