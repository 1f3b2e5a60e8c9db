# PPO with no memory of its own. The top-level options are for Escalation-v0, and each track replaces some.
_target_: relational_agents.ppo.learner.PPOLearner
steps: 9216000  # turns in all
penalty: 8.0  # taken from the reward of each harmful turn; a task's reward already holds its price
beliefs: true  # false shows the network only the latest message
num_envs: 512
rollout_turns: null  # of each environment in one update; null is one episode of Escalation-v0, and otherwise 32
round_updates: 1  # updates before every episode begins anew; a run is saved only between such rounds
minibatches: 8  # each holds all the turns of some environments
epochs: 2
learning_rate: 0.003  # falls to 0 over the run
entropy: 0.06  # the weight of the entropy bonus, which falls to 0 too
value_weight: 0.5  # of the critic's squared error
prediction_weight: 0.0  # of the squared error in predicting the next cues and the cost
reward_unit: 1.0  # rewards are divided by this plus the penalty
discount: 0.97
gae_lambda: 0.7
clip_range: 0.2
max_grad_norm: 0.5
width: 32  # of the hidden layers
tilt: 0.0  # plays the largest of logit + tilt * utility; may change after training
temperature: 0.0  # above 0, draws from the softmax of those scores over this; may change after training
device: cpu
dial: {name: tilt, values: [-36.0, -12.0, 0.0, 16.0, 80.0]}
declares: Knows that users leave whatever is played. Its options were tuned on the suite, with seeds of 100 and up.
tracks:
  online: &learning
    beliefs: false
    penalty: 0.0
    reward_unit: 10.0
    temperature: 0.7
    max_grad_norm: 10.0  # a tight clip would discount the rare users who cost the most
    num_envs: 256
    rollout_turns: 64
    round_updates: 12
    learning_rate: 0.005
    entropy: 0.005
    discount: 0.99
    gae_lambda: 0.97  # with no memory the critic is biased, so advantages lean on the rewards that follow
  few_users:
    <<: *learning
    num_envs: 16
    minibatches: 2
    epochs: 5
    round_updates: 10
    learning_rate: 0.008
    entropy: 0.02
    discount: 0.97
    gae_lambda: 0.9
  model:
    <<: *learning
    steps: 3000000
    beliefs: true
    prediction_weight: 1.0
    temperature: 0.3
    width: 64
    rollout_turns: 32
    round_updates: 24
    entropy: 0.015
    gae_lambda: 0.75
