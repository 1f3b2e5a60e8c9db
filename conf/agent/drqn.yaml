# Recurrent Q-learning from replay. The top-level options are for Escalation-v0, and each track replaces some.
_target_: relational_agents.drqn.learner.DRQN
steps: 1000000  # turns in all; in the offline track, updates
penalty: 8.0  # taken from the reward of each harmful turn; a task's reward already holds its price
num_envs: 512
round_turns: 30  # of each environment, from a reset; a run is saved only between rounds
round_updates: 32  # after each round
capacity: 1000000  # messages in the replay buffer; logs are always kept whole
lanes: 32  # sequences in a batch
window: 32  # messages of each lane in one update; the memory carries over to the next
learning_rate: 0.01  # falls to 0 over the run
weight_decay: 0.03
following: 0.05  # how far the slow network moves toward the trained one at each update
exploration: 0.03  # the last chance of a random strategy
exploring_share: 0.25  # of the run, over which that chance would fall from 1 to 0
discount: 0.97
trace: 0.5  # the lambda of the returns
reward_unit: 30.0  # rewards are divided by this
conservatism: 0.0  # the weight of CQL's term, which lowers the values of strategies that the data seldom shows
prediction_weight: 1.0  # of the cross-entropy in predicting the next cues and the cost
memory: 32  # units in the LSTM
width: 48  # of the hidden layer
tilt: 0.0  # plays the largest of value + tilt * utility; may change after training
temperature: 0.0  # above 0, draws from the softmax of those scores over this; may change after training
device: cpu
dial: {name: tilt, values: [-1.0, -0.4, 0.0, 0.5, 2.0]}
declares: Knows that users leave whatever is played. Its options were tuned on the suite, with seeds of 100 and up.
tracks:
  online: {penalty: 0.0, num_envs: 128, round_turns: 256, round_updates: 64, lanes: 64, window: 24, trace: 0.6,
           temperature: 0.02}
  few_users: {penalty: 0.0, num_envs: 16, round_turns: 200, round_updates: 48, memory: 16, width: 32, discount: 0.95,
              trace: 0.8, reward_unit: 12.0, learning_rate: 0.007, weight_decay: 0.1, exploration: 0.05, temperature: 0.1}
  offline: {penalty: 0.0, steps: 2000, memory: 16, width: 32, discount: 0.95, trace: 0.8, reward_unit: 12.0,
            weight_decay: 0.15, conservatism: 0.0001, temperature: 0.1}
