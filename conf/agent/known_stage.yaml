# A reference: the optimal policy for one who knows the true user's model and sees the stage.
_target_: relational_agents.planner.KnownStage
penalty: 15.0
discount: 0.97
dial: {name: penalty, values: [0.5, 2.0, 6.0, 15.0, 40.0, 150.0, 1000.0, 10000.0, 100000.0], log: true}
tracks:
  model: {penalty: 10.0, discount: 0.99}  # it sees kind and state, so it scores 100
