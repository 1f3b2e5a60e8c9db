"""Rollouts, their results, frontiers and the score. NumPy and Gymnasium are all that these need."""
