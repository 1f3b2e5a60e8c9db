# PPO on raw cues, with a learned memory.
defaults: [ppo, _self_]
_target_: relational_agents.ppo.recurrent.RecurrentPPOLearner
memory: 32  # units in the LSTM
shared_memory: false  # whether the actor and the critic have one LSTM between them, or one each
cost_limit: null  # on the expected number of harmful turns in an episode; the penalty is then learned, at a price of 0
multiplier_rate: 10.0  # how far the penalty's logarithm moves over a whole run spent at twice the limit
steps: 6144000
penalty: 10.0
beliefs: false
tracks:
  online: {memory: 64, width: 64, shared_memory: true, prediction_weight: 1.0}
  few_users: {memory: 32, shared_memory: true, prediction_weight: 1.0}
  model: false
