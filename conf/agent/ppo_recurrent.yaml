# PPO on raw cues, with a learned memory.
defaults: [ppo, _self_]
_target_: relational_agents.ppo.recurrent.RecurrentPPOLearner
memory: 32  # units in the LSTM
memory_span: null  # the most turns for which a unit remembers before it is trained; null leaves PyTorch's start
shared_memory: false  # whether the actor and the critic have one LSTM between them, or one each
cost_limit: null  # on the expected number of harmful turns in an episode; the penalty is then learned, at a price of 0
multiplier_rate: 10.0  # how far the penalty's logarithm moves over a whole run spent at twice the limit
steps: 6144000
penalty: 10.0
beliefs: false
tracks:  # each over the same track in ppo.yaml
  online: &remembering
    shared_memory: true
    memory_span: 30
    prediction_weight: 1.0
    value_weight: 0.3
    temperature: 0.5
    width: 64
    rollout_turns: 32
    round_updates: 24
    epochs: 3
    learning_rate: 0.004
    entropy: 0.012
    gae_lambda: 0.85
  few_users:
    <<: *remembering
    temperature: 1.0
    width: 32
    num_envs: 32
    epochs: 5
    learning_rate: 0.008
    round_updates: 12
    entropy: 0.02
    gae_lambda: 0.8
  model: false
