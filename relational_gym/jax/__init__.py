"""The environments in JAX, with gymnax's interface. This needs the `jax` extra, and nothing else imports it."""

from relational_gym._support.commandline import missing_extras

with missing_extras({"jax": "jax"}):
    from relational_gym.jax.env import EnvParams, EnvState, FiveValueStep, JaxEnv, make
    from relational_gym.jax.policy import JaxPolicy

__all__ = ["EnvParams", "EnvState", "FiveValueStep", "JaxEnv", "JaxPolicy", "make"]
