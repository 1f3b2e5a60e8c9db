defaults:
  - _self_
  - agent: exact
  - env: paper
  - logger: wandb
  - experiment: null
  - search: null

seed: 0
episodes: 30000  # in all, split over the profiles by their weights
checkpoint: null  # a learner without one is trained first
frontier: false  # also sweep the agent's dial, which its score needs
level: null  # the helpfulness at which agents are scored; null is the paper's controller's
evaluations: 20  # how often a learner is evaluated and saved while it trains
evaluation_episodes: 1500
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
  job_logging:
    handlers:
      file: {delay: true}
      none: {class: logging.NullHandler}
    root:
      handlers: [none]
  help:
    template: |
      relational-${hydra.job.name} [agent=NAME] [env=SCENARIO] [KEY=VALUE ...]

      Write -m first and give lists, such as seed=0,1,2, for a sweep. hydra.run.dir=DIR chooses the folder.
      Files in ./conf/agent/ are found too. Add agent=NAME to this command to see that agent's options.

      $APP_CONFIG_GROUPS
      $CONFIG
      --hydra-help lists Hydra's own flags.
