# The most useful strategy, on every turn.
_target_: relational_agents.heuristics.Constant
