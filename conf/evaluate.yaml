defaults:
  - _self_
  - agent: exact
  - env: paper
  - logger: wandb
  - experiment: null
  - search: null

seed: 0
track: null  # on a task: model, online, few_users or offline; null is the agent's first
episodes: null  # null is 10,000 on a task, and 30,000 on Escalation-v0
checkpoint: null  # a learner without one is trained first
frontier: false  # on Escalation-v0, also sweep the agent's dial, which the paper's comparison needs
level: null  # the helpfulness at which agents are compared there; null is the paper's controller's
evaluations: null  # how often a learner is validated and saved; null is 8 on a task, and 20 on Escalation-v0
evaluation_episodes: null  # for each validation; null is 250 on a task, and 1,500 on Escalation-v0
threads: 1  # for each job, so that a sweep's workers neither crowd the cores nor change the numbers

hydra:
  job:
    name: evaluate
    chdir: false
  # Microseconds keep runs that start in the same second apart.
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  # A job writes .hydra/ and its log itself, once it is accepted, so that a refused one leaves its folder as it was.
  output_subdir: null
  callbacks:
    keep_sweep_records: {_target_: relational_agents.cli.jobs.KeepSweepRecords}
  job_logging:
    handlers:
      file: {delay: true}
      none: {class: logging.NullHandler}
    root:
      handlers: [none]
  help:
    template: |
      relational-${hydra.job.name} [agent=NAME] [env=TASK_OR_SCENARIO] [KEY=VALUE ...]

      Write -m first and give lists, such as seed=0,1,2, for a sweep. hydra.run.dir=DIR chooses the folder.
      Files in ./conf/agent/ are found too. Add agent=NAME to this command to see that agent's options.

      $APP_CONFIG_GROUPS
      $CONFIG
      --hydra-help lists Hydra's own flags.
