# Every strategy with equal chance.
_target_: relational_agents.heuristics.uniform
