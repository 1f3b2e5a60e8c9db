# One strategy on every turn, by name or index.
_target_: relational_agents.heuristics.Constant
strategy: 1
