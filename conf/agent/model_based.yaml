# Fits hidden states to the cues, strategies and costs that it has seen, and plans on the fits with the planner's solver.
_target_: relational_agents.model_based.ModelBased
steps: null  # turns; in the offline track, rounds
fits: 3  # each holds out other users; the plan is for all of them at once
levels: 6  # of the hidden state's fast part
most_modes: 8  # of its slow part; each round may double them
updates: 60  # for each fit, in each round
penalty: 10.0  # for each harmful turn
points: 250  # beliefs that the solver backs up at a time
rounds: 4  # of gathering, fitting and planning, when there is a simulator
exploration: 0.15  # a turn's chance of starting a run of one random strategy
tracks:
  offline: {steps: 4}
  few_users: {}
escalation_refusal: it estimates its horizon from users who leave, and Escalation-v0 has a model to plan on; use agent=planner
declares: >-
  Assumes a hidden state with a fast level and a slow mode, whose last level is the costly one, and independent cues.
  Its priors favour moves to near levels and modes that last, and its fits start with cues that grow with the level.
  Held-out users decide the number of modes. This form and its options were chosen on the six tasks, with seeds of 100 and up.
