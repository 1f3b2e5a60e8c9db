"""Recurrent Q-learning from replay (Hausknecht and Stone, 2015).

`replay` keeps whole episodes, `network` gives their values, `objective` is the loss, and `learner` spends the budget.
"""
