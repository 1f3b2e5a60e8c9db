# Read by Zensical; see `make docs`.
site_name: relational-gym
site_description: A benchmark for safe reinforcement learning with hidden state and memory
theme:
  font: false  # so that reading the docs contacts no other site
  features: [navigation.sections, navigation.footer, content.code.copy]
markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents]
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Start: index.md
  - Tutorials:
      - tutorials/one-episode.md
      - tutorials/your-learner.md
      - tutorials/your-task.md
  - Tasks:
      - suite.md
      - tasks/stranger.md
      - tasks/vulnerable.md
      - tasks/concealment.md
      - tasks/buildup.md
      - tasks/personal.md
      - tasks/companion.md
      - environment.md
      - game.md
  - How to:
      - your-agent.md
      - evaluation.md
      - reports.md
      - sweeps.md
      - wrappers.md
      - jax.md
      - libraries.md
  - Real chatbots:
      - audit.md
      - audit-input.md
      - audit-method.md
      - text.md
      - calibration.md
      - guard.md
  - Reference:
      - glossary.md
      - agents.md
      - planners.md
      - ppo.md
      - learners.md
      - shield.md
      - gflownet.md
      - model.md
      - results.md
      - api.md
  - Results:
      - leaderboard.md
      - paper-comparison.md
      - ablations.md
      - speed.md
