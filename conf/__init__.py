"""Hydra configs, installed as `relational_agents.conf`."""
