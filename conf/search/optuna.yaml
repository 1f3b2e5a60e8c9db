# @package _global_
# Search an agent's options for low harm and high helpfulness. Needs the `sweeps` extra.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  callbacks:
    fail_empty_search: {_target_: relational_agents.cli.jobs.FailEmptySearch}
  sweeper:
    direction: [minimize, maximize]
    n_trials: 20
    n_jobs: 1
    max_failure_rate: 1.0  # a failed trial does not end the search
    sampler:
      seed: 0
