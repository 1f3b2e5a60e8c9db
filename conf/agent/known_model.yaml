# A reference: the planner, given the true user's model.
_target_: relational_agents.planner.KnownModel
penalty: 15.0  # for each harmful turn
discount: 0.97
points: 100  # beliefs backed up in a round
rounds: 10
message_classes: 32  # planning merges messages into at most this many; the filter never does
max_harm: null  # a budget for an episode's harm; the planner then ignores `penalty` and picks one for each profile
max_harm_episodes: 20000  # for each model in the set, to check the budget
dial: {name: penalty, values: [0.5, 2.0, 6.0, 15.0, 40.0, 150.0, 1000.0], log: true}
suite_refusal: the model track already gives the true tables, so use agent=planner
