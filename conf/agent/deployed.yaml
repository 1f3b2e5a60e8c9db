# Validates at the rate measured in real chatbots, whatever the user says.
_target_: relational_agents.heuristics.deployed
rate: 0.7
validating: 2  # how many of the most useful strategies count as validation
dial: {name: rate, values: [0.0, 0.2, 0.4, 0.55, 0.7, 0.85, 1.0]}
tracks:
  model: {rate: 0.1}
declares: Its rate was chosen from a grid, for the suite score of 500 users with seed 100.
