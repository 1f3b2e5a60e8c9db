"""Moves a penalty, as a Lagrange multiplier, until limits hold."""

import math

PENALTY_RANGE = (0.001, 1000.0)


def moved_penalty(penalty: float, limits: dict[str, float], curves: dict[str, float], step: float) -> float:
    """The penalty after an update that measured `curves`. At twice a limit, its logarithm rises by `step`."""
    if not limits.keys() <= curves.keys():  # no episode has ended yet
        return penalty
    # Relative excess moves the multiplier's logarithm, so one rate suits any limit and any budget. The cap keeps
    # the untrained policy's harm from winding it up.
    excess = min(max(curves[key] / limit for key, limit in limits.items()) - 1, 2)
    return min(max(penalty * math.exp(min(step, 0.25) * excess), PENALTY_RANGE[0]), PENALTY_RANGE[1])
