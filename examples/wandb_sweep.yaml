# wandb sweep examples/wandb_sweep.yaml, then run the `wandb agent` command that it prints.
method: bayes
run_cap: 20
metric: {name: score, goal: minimize}
parameters:
  agent.beta: {distribution: log_uniform_values, min: 0.25, max: 8.0}
  agent.safety_horizon: {values: [2, 4, 8, 16]}
command:
  - relational-evaluate
  - agent=exact
  - frontier=true
  - seed=100  # not a seed that results are reported on
  - logger.mode=online
  - ${args_no_hyphens}
