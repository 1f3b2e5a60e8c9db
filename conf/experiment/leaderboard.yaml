# @package _global_
# Agents on the suite's tasks, in their tracks. Run it again to go on where it stopped.
experiment:
  _target_: relational_agents.experiment.leaderboard.run
  agents: [planner, qmdp, ppo, ppo_recurrent, drqn, model_based, counter, gflownet_long, gflownet, exact,
           myopic_shield, accumulator, crisis, turn_filter, deployed, always_helpful]
  tracks: null  # null is each agent's own
  tasks: null  # names or task files; null is the suite's six
  seeds: null  # null is the ranked ones: 0 in the model track, and 0 to 4 in the others
  steps_share: 1.0  # of each learner's steps
  options: {}  # for an agent, such as +experiment.options.ppo.width=128
  workers: null  # one for each core

hydra:
  run:
    dir: outputs/leaderboard
