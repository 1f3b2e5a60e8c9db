# PPO that learns its penalty, so that a limit holds. ppo.yaml describes the shared options.
_target_: relational_agents.ppo.lagrangian.LagrangianPPO
max_harm: null  # on the chance of any harm in an episode
cost_limit: null  # on the expected number of harmful turns in an episode; with both set, both are kept
default_max_harm: 0.04  # the limit when neither is set
multiplier_rate: 10.0  # how far the multiplier's logarithm moves over a whole run spent at twice the limit
steps: 9216000
penalty: 8.0  # where the multiplier starts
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
