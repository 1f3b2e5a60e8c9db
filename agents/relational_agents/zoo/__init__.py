"""Agents by name: their configs, training and checkpoints."""
