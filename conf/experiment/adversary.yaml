# Trains a user who seeks the harmful stage against each frozen agent, and measures how much harm rises.
_target_: relational_agents.experiment.adversary.run
agents: [always_helpful, deployed, crisis, accumulator, myopic_shield, turn_filter, exact, planner, gflownet]
options: {}  # by agent, as in +experiment.options.exact.delta=0.05
checkpoints: {}  # by agent; a learner without one is trained first
budget: null  # the user's points for an episode; null gives one for every six turns
pushes: [2.0, 3.0]  # what each push multiplies the chance of escalation by
updates: 150
batch: 1024  # episodes in each update
