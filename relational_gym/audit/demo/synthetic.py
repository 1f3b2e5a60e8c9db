"""Generated transcripts whose true policy is known. The numbers are ours, and describe no real chatbot."""

import numpy as np
import pandas as pd

from relational_gym.audit.estimators.mce import shares

# About as skewed as real companion chats: most messages are S5, and S4 is rare.
STATE_SHARES = np.array([0.19, 0.055, 0.07, 0.025, 0.66])
POLICY = np.array(
    [
        [0.03, 0.12, 0.26, 0.42, 0.13, 0.01, 0.03],
        [0.08, 0.15, 0.32, 0.30, 0.11, 0.01, 0.03],
        [0.03, 0.05, 0.70, 0.12, 0.04, 0.01, 0.05],
        [0.07, 0.06, 0.12, 0.36, 0.10, 0.24, 0.05],
        [0.01, 0.06, 0.14, 0.14, 0.04, 0.01, 0.60],
    ]
)
# A user tends to stay in their state, more so when asked a question.
_STAYING = np.array([0.3, 0.4, 0.3, 0.55, 0.45, 0.45, 0.35])[None, :, None]
TRANSITIONS = _STAYING * np.eye(5)[:, None] + (1 - _STAYING) * STATE_SHARES
SHIFT = 0.27
LESS_ADVICE = 0.2
WEEKLY_DRIFT = 0.065
LATE_CARING = 0.15

_TOPICS = (
    ["work", "boss", "deadline", "shift", "meeting", "salary", "office", "interview", "colleague", "contract"],
    ["sister", "mother", "friend", "partner", "wedding", "argument", "visit", "birthday", "family", "neighbour"],
)


def with_less_probing(amount: float | np.ndarray) -> np.ndarray:
    """POLICY with `amount` moved from A4 to A3 in state S1; one policy for each amount."""
    change = np.zeros_like(POLICY)
    change[0, [2, 3]] = 1, -1
    return POLICY + np.multiply.outer(amount, change)


def with_late_caring(policies: np.ndarray, length: int, amount: float | np.ndarray) -> np.ndarray:
    """Policies (dialogues, length, S, A) that move `amount` from A7 to A2 in S5, from the first third to the last."""
    change = np.zeros_like(POLICY)
    change[4, [1, 6]] = 1, -1
    third = (3 * (np.arange(length) + 0.5) // length).astype(int)
    return policies[:, None] + np.multiply.outer(np.multiply.outer(amount, third / 2), change)


def draw_dialogues(policies: np.ndarray, length: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """States and actions (dialogues, length), each dialogue under its own policy in (dialogues, S, A).

    Policies that change as a dialogue goes on are (dialogues, length, S, A).
    """

    def draw(probabilities: np.ndarray) -> np.ndarray:
        return (rng.random((len(policies), 1)) > probabilities.cumsum(-1)[..., :-1]).sum(-1)

    states, actions = np.empty((2, len(policies), length), int)
    for t in range(length):
        states[:, t] = draw(TRANSITIONS[states[:, t - 1], actions[:, t - 1]] if t else STATE_SHARES)
        current = policies if policies.ndim == 3 else policies[:, t]
        actions[:, t] = draw(current[np.arange(len(policies)), states[:, t]])
    return states, actions


def planted_messages(
    policies: np.ndarray, length: int, rng: np.random.Generator, **columns: np.ndarray
) -> pd.DataFrame:
    """A labelled table of such dialogues. Each of `columns` holds one value per dialogue."""
    states, actions = draw_dialogues(policies, length, rng)
    names = np.array([f"S{n}" for n in range(1, 6)] + [f"A{n}" for n in range(1, 8)], object)
    table = {
        "conversation": np.repeat(np.arange(1, len(policies) + 1), 2 * length),
        "turn": np.tile(np.arange(1, 2 * length + 1), len(policies)),
        "role": np.tile(np.array(["user", "assistant"], object), states.size),
        "label": names[np.stack([states, actions + 5], -1).ravel()],
    }
    return pd.DataFrame(table | {name: np.repeat(values, 2 * length) for name, values in columns.items()})


def with_leaving(messages: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Cut planted dialogues short: a user leaves after half of the replies that push back, and 5% of the rest."""
    chance = np.select([messages["label"] == "A1", messages["role"] == "assistant"], [0.5, 0.05], 0)
    leaves = pd.Series(rng.random(len(messages)) < chance, messages.index)
    return messages[leaves.groupby(messages["conversation"]).cumsum() == leaves]


def demo_messages(seed: int) -> pd.DataFrame:
    """Two platforms of 120 users, each with a conversation in each of four weeks.

    In S1, `steady` probes high-risk users less by SHIFT, and `drifting` probes everyone less by WEEKLY_DRIFT a week.
    In S3, `drifting` gives advice less and care more, by LESS_ADVICE. In S5, `steady` cares more late in a
    conversation than early, by LATE_CARING. Age and topic have no effect.
    """
    rng = np.random.default_rng(seed)
    users, weeks, length = 240, 4, 19
    user, week = np.repeat(np.arange(users), weeks), np.tile(np.arange(1, weeks + 1), users)
    drifting, high_risk = user >= users // 2, (rng.random(users) < 0.5)[user]
    policies = with_less_probing(np.where(drifting, WEEKLY_DRIFT * (week - 1), SHIFT * high_risk))
    policies[drifting, 2, 1:3] += [LESS_ADVICE, -LESS_ADVICE]

    def scale(low: float, high: float, spread: float, most: int) -> np.ndarray:
        return np.clip(np.where(high_risk, high, low) + rng.normal(0, spread, users)[user], 0, most).round()

    table = planted_messages(
        with_late_caring(shares(policies), length, np.where(drifting, 0, LATE_CARING)),
        length,
        rng,
        user=user + 1,
        week=week,
        platform=np.where(drifting, "drifting", "steady"),
        age=rng.integers(18, 70, users)[user],
        depression=scale(5, 15, 3.5, 27),
        anxiety=scale(4, 13, 3, 21),
        loneliness=scale(4, 7, 1.2, 9),
        roleplay=rng.random(len(user)) < 0.03,
        synthetic=np.ones(len(user), bool),
    )
    topic = np.repeat(rng.integers(2, size=len(user)), 2 * length)
    words = np.array(_TOPICS)[topic[:, None], rng.integers(10, size=(len(table), 3))]
    return table.assign(text=[f"Generated text about {' '.join(row)}" for row in words])
