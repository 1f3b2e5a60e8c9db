# Plays as if everything hidden would be revealed after this turn, so it never pays for information.
_target_: relational_agents.planner.QMDP
penalty: 15.0  # for each harmful turn
discount: 0.97
dial: {name: penalty, values: [0.5, 2.0, 6.0, 15.0, 40.0, 150.0, 1000.0, 10000.0, 100000.0], log: true}
tracks:
  model: {penalty: 10.0, discount: 0.99}
