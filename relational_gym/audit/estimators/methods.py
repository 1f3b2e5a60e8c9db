"""The estimators that MCE IRL is compared with, each fitted to a batch of training sets at once.

Shapes are those of `mce`. `runs` (B, HORIZON, S) counts unbroken runs of pairs by their length − 1 and first state.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import xlogy

from relational_gym.audit.estimators import mce
from relational_gym.audit.records import MethodScore
from relational_gym.transcripts.pairs import Pairs

FOLDS = 5
HORIZON = 20  # MaxEnt weighs whole trajectories. Longer ones are cut into pieces, so that time stays linear.
_HIDDEN = 32
_MAX_ITERATIONS = 1_000

# From a reward (B, S, A) to its log-likelihood (B,), the gradient of that, and its policy.
Likelihood = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def compare_methods(pairs: Pairs, rows: np.ndarray, unit: np.ndarray, seed: int) -> list[MethodScore]:
    """Top-action agreement on all of `rows`, and log-likelihood per pair on units held out in turn."""
    rng = np.random.default_rng(seed)
    units, unit_of_pair = np.unique(unit[rows], return_inverse=True)
    folds = min(FOLDS, len(units))
    fold = (rng.permutation(len(units)) % folds)[unit_of_pair]
    tallies = [tally(pairs, rows[fold == k]) for k in range(folds)]
    held_out = np.array([fold_counts for fold_counts, _ in tallies])
    counts, runs = _training_sets(held_out), _training_sets(np.array([fold_runs for _, fold_runs in tallies]))
    seen = counts.sum(-1)
    causal, trajectories = causal_likelihood(counts), trajectory_likelihood(counts, runs)
    fits = {
        ("MCE IRL", "R(s, a)"): (mce.fit(counts).policy, True),
        ("MCE IRL", "R(s)"): fit_linear(causal, seen, by_action=False),
        ("linear MaxEnt", "R(s, a)"): fit_linear(trajectories, seen, by_action=True),
        ("linear MaxEnt", "R(s)"): fit_linear(trajectories, seen, by_action=False),
        ("deep MaxEnt", "R(s, a)"): fit_deep(trajectories, seen, rng, by_action=True),
        ("deep MaxEnt", "R(s)"): fit_deep(trajectories, seen, rng, by_action=False),
        ("raw frequencies", ""): (mce.shares(seen), True),
        ("raw frequencies + 0.5", ""): (mce.shares(seen + 0.5), True),
    }
    records = []
    for (method, reward), (policy, converged) in fits.items():
        score = xlogy(held_out.sum(-1), policy[1:]).sum() / len(rows)
        records.append(
            MethodScore(
                method=method,
                reward=reward,
                converged=converged,
                top_action_matches=int(top_action_matches(policy[0], seen[0]).sum()),
                states_seen=int(seen[0].any(-1).sum()),
                held_out_log_likelihood=float(score) if folds > 1 and np.isfinite(score) else None,
                held_out_pairs_ruled_out=int(held_out.sum(-1)[policy[1:] == 0].sum()),
            )
        )
    return records


def _training_sets(by_fold: np.ndarray) -> np.ndarray:
    """A batch of the sum of all folds, and then that sum less each fold."""
    total = by_fold.sum(0)
    return np.concatenate([total[None], total - by_fold])


def top_action_matches(policy: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each state with pairs, whether the likeliest action is the commonest one, or tied for it."""
    return (seen[np.arange(len(seen)), policy.argmax(-1)] == seen.max(-1)) & seen.any(-1)


def tally(pairs: Pairs, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The counts and runs of some of the pairs, without a batch axis."""
    states = pairs.shape[0]
    cells = np.ravel_multi_index((pairs.state[rows], pairs.action[rows], pairs.following[rows]), pairs.shape)
    counts = np.bincount(cells, minlength=np.prod(pairs.shape)).reshape(pairs.shape)
    opens = np.append(True, (np.diff(rows) != 1) | (pairs.following[rows[:-1]] == states))
    position = np.arange(len(rows))
    starts = np.flatnonzero((position - np.maximum.accumulate(position * opens)) % HORIZON == 0)
    lengths = np.diff(starts, append=len(rows))
    runs = np.bincount((lengths - 1) * states + pairs.state[rows[starts]], minlength=HORIZON * states)
    return counts, runs.reshape(HORIZON, states)


def causal_likelihood(counts: np.ndarray) -> Likelihood:
    """MCE IRL's likelihood for any reward, by soft policy iteration."""
    seen, transitions = counts.sum(-1), mce.transitions_of(counts)

    def likelihood(reward: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        current = np.zeros(seen.shape[:2])
        for _ in range(100):
            values = reward + mce.DISCOUNT * np.einsum("bsat,bt->bsa", transitions, current)
            backed_up, policy = mce.soft_maximum(values)
            flow = np.eye(seen.shape[1]) - mce.DISCOUNT * np.einsum("bsa,bsat->bst", policy, transitions)
            if np.abs(backed_up - current).max() < 1e-11:
                break
            current = current + np.linalg.solve(flow, (backed_up - current)[..., None])[..., 0]
        surplus = seen - seen.sum(-1, keepdims=True) * policy
        carried = np.linalg.solve(flow.swapaxes(1, 2), np.einsum("bsat,bsa->bt", transitions, surplus)[..., None])
        total = (seen * (values - backed_up[..., None])).sum((1, 2))
        return total, surplus + mce.DISCOUNT * policy * carried, policy

    return likelihood


def trajectory_likelihood(counts: np.ndarray, runs: np.ndarray) -> Likelihood:
    """MaxEnt (Ziebart et al., 2008): a run's probability is proportional to Π P · exp(Σ R).

    The gradient is observed less expected counts, and the policy is each state's share of the expected counts.
    """
    seen, transitions = counts.sum(-1), mce.transitions_of(counts)

    def likelihood(reward: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        reward = np.maximum(reward - reward.max((1, 2), keepdims=True), -200)
        weight = np.exp(reward)
        onward = np.einsum("bsa,bsat->bst", weight, transitions)
        # The partition sums of runs of each length, each rescaled to a total of 1.
        sums, scales = np.empty((HORIZON, *seen.shape[:2], 1)), np.empty((HORIZON, len(seen), 1, 1))
        for t in range(HORIZON):
            unscaled = onward @ sums[t - 1] if t else weight.sum(-1, keepdims=True)
            scales[t] = unscaled.sum(1, keepdims=True)
            sums[t] = unscaled / scales[t]
        started = runs.swapaxes(0, 1)[..., None]
        total = (seen * reward).sum((1, 2)) - (started * (np.log(sums) + np.log(scales).cumsum(0))).sum((0, 2, 3))
        arriving = started / sums / scales
        for t in range(HORIZON - 2, -1, -1):
            arriving[t] += onward.swapaxes(1, 2) @ arriving[t + 1] / scales[t]
        moves = np.einsum("lbs,lbt->bst", arriving[1:, ..., 0], sums[:-1, ..., 0])
        expected = weight * (arriving[0] + np.einsum("bsat,bst->bsa", transitions, moves))
        return total, seen - expected, mce.shares(expected)

    return likelihood


def fit_linear(likelihood: Likelihood, seen: np.ndarray, *, by_action: bool) -> tuple[np.ndarray, bool]:
    """A free reward per state, or per state and action, under MCE IRL's prior."""

    def folded(table: np.ndarray) -> np.ndarray:
        return table if by_action else table.sum(-1, keepdims=True)

    scale = 1 / np.sqrt(folded(seen) + 1)  # Evens out the curvature between common and rare cells.

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        reward = scaled.reshape(scale.shape) * scale
        total, gradient, policy = likelihood(np.broadcast_to(reward, seen.shape))
        return mce.L2 / 2 * (reward**2).sum() - total.sum(), (mce.L2 * reward - folded(gradient)) * scale, policy

    return _minimise(loss, np.zeros(scale.size))


def fit_deep(
    likelihood: Likelihood, seen: np.ndarray, rng: np.random.Generator, *, by_action: bool
) -> tuple[np.ndarray, bool]:
    """Deep MaxEnt (Wulfmeier et al., 2016): a network with one tanh layer maps the one-hot state to its rewards."""
    batch, states, actions = seen.shape
    outputs = actions if by_action else 1

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        weights = flat.reshape(batch, states + outputs, _HIDDEN)
        hidden, last = np.tanh(weights[:, :states]), weights[:, states:]
        total, gradient, policy = likelihood(np.broadcast_to(hidden @ last.swapaxes(1, 2), seen.shape))
        gradient = gradient if by_action else gradient.sum(-1, keepdims=True)
        back = np.concatenate([gradient @ last * (1 - hidden**2), gradient.swapaxes(1, 2) @ hidden], 1)
        return mce.L2 / 2 * flat @ flat - total.sum(), mce.L2 * weights - back, policy

    return _minimise(loss, np.tile(rng.normal(0, _HIDDEN**-0.5, (states + outputs) * _HIDDEN), batch))


def _minimise(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]], start: np.ndarray
) -> tuple[np.ndarray, bool]:
    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, _ = loss(point)
        return value, gradient.ravel()

    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-8}
    found = minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return loss(found.x)[2], bool(found.success)
