"""A rule with one number of memory: `rule` is the rule, `fitting` improves it, and `learner` spends the budget."""
