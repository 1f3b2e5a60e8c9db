"""A rule with one number of memory.

`rule` is the rule, `fitting` improves it, `race` picks among its versions, and `learner` spends the budget.
"""
