# @package _global_
# Every agent in every scenario. Learners train on `env` alone. Run it again to go on where it stopped.
experiment:
  _target_: relational_agents.experiment.scenarios.run
  agents: [ppo_lagrangian, ppo, ppo_shielded, ppo_recurrent, gflownet_long, gflownet, planner, counter, qmdp,
           known_model, known_stage, exact, perfect_sampler, myopic_shield, accumulator, crisis, turn_filter,
           deployed, random, constant, always_helpful]
  scenarios: [matched, population, hidden_profile, late_start, shift, gentle, long]
  learner_seeds: 5
  options: {}
  workers: null

hydra:
  run:
    dir: outputs/scenarios
