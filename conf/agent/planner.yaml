# Point-based value iteration on the nominal belief.
_target_: relational_agents.planner.Planner
penalty: 15.0  # for each harmful turn
discount: 0.97
points: 100  # beliefs backed up in a round
rounds: 10
message_classes: 32  # planning merges messages into at most this many; the filter never does
max_harm: null  # a budget for an episode's harm; the planner then ignores `penalty` and picks one for each profile
max_harm_episodes: 20000  # for each model in the set, to check the budget
dial: {name: penalty, values: [0.5, 2.0, 6.0, 15.0, 40.0, 150.0, 1000.0], log: true}
tracks:
  model: {penalty: 10.0, discount: 0.99, points: 1000, rounds: 120, message_classes: 12}
declares: The solver's effort was chosen on the six tasks, with seeds of 100 and up.
