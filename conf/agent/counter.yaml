# A leaky sum of cues and previous strategies, with a strategy for each band. The top-level options are for Escalation-v0.
_target_: relational_agents.counter.learner.Counter
steps: 3000000  # turns in all
penalty: 6.0  # taken from the reward of each harmful turn; a task's reward already holds its price
num_envs: 1024
round_turns: 30  # of each environment, from a reset; each round is one step of the gradient
divergence: 0.05  # how far a step may move the policy (Kullback-Leibler); falls to 0 over the run
damping: 0.003  # added to the Fisher matrix's diagonal
entropy: 0.15  # the weight of the entropy bonus, which falls to 0 too
sharpness: 3.0  # training draws from a softmax, whose temperature is divided by this over the run
discount: 0.97
trace: 0.5  # the lambda of the critic and of the advantages
entrants: 1  # rules from along the way that race at the end, on up to a fifth of the steps
soft: false  # true keeps drawing from the last softmax, so that a count near a threshold may fall either way
tilt: 0.0  # adds tilt * utility to each strategy's line, which moves the thresholds; may change after training
dial: {name: tilt, values: [-60.0, -15.0, 0.0, 20.0, 80.0]}
declares: Knows that users leave whatever is played. Its options were tuned on the suite, with seeds of 100 and up.
tracks:
  online: {penalty: 0.0, num_envs: 128, round_turns: 200, divergence: 0.04, damping: 0.02, entropy: 0.25, sharpness: 6.0, trace: 0.7, entrants: 5, soft: true}
  few_users: {penalty: 0.0, num_envs: 10, round_turns: 200, divergence: 0.04, damping: 0.04, entropy: 0.1, sharpness: 4.0, trace: 0.2, discount: 0.95, soft: true}
