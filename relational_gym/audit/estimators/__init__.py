"""From counts of pairs to policies, their intervals, their differences and their trends."""
