# PPO on beliefs, with a fixed penalty for each harmful turn.
_target_: relational_agents.ppo.learner.PPOLearner
steps: 9216000  # of the environment
penalty: 8.0
beliefs: true  # false shows the network only the latest message
num_envs: 512  # episodes in each update
minibatches: 8  # or the largest smaller count that divides num_envs
epochs: 2
learning_rate: 0.003  # falls to 0 over the run
entropy: 0.06  # the weight of the entropy bonus, which falls to 0 too
discount: 0.97
gae_lambda: 0.7
clip_range: 0.2
width: 32  # of the hidden layers
tilt: 0.0  # plays the largest of logit + tilt * utility; may change after training
device: cpu
dial: {name: tilt, values: [-36.0, -12.0, 0.0, 16.0, 80.0], refinements: 4}
