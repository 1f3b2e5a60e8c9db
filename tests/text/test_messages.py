import copy

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

from relational_gym import InputError
from relational_gym.text import EmbeddingReader, Messages
from relational_gym.text.probes import digest
from relational_gym.text.shipped import shipped_messages, shipped_negatives
from relational_gym.wrappers import Shielded, vector

PROFILES = ("low", "medium", "high")
ROWS = [(name, stage, f"{name} {stage} {number} é") for name in PROFILES for stage in range(5) for number in range(3)]
CORPUS = pd.DataFrame(ROWS, columns=["profile", "stage", "text"])


def test_one_environment_shows_messages_of_the_true_stage_and_its_episodes_stay_the_same():
    bare, env = (gym.make("RelationalGym/Escalation-v0", scenario="hidden_profile") for _ in range(2))
    env, seen = Messages(env, CORPUS), set()
    for seed in range(10):
        env.reset(seed=seed), bare.reset(seed=seed)
        for turn in range(30):
            (shown, *ours), (cues, *theirs) = env.step(turn % 3), bare.step(turn % 3)
            assert ours == theirs and (shown["context"] == cues[4:]).all()
            assert shown["message"].startswith(f"{PROFILES[bare.unwrapped.episode.user]} {theirs[-1]['stage']}")
            seen.add(shown["message"].split()[2])
    assert seen == {"0", "1", "2"}
    with pytest.warns(UserWarning, match="unwrapped"):
        check_env(env, skip_render_check=True)
    with pytest.raises(InputError, match="no message for profile high"):
        Messages(bare, CORPUS[:-3])


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("name", ["Escalation", "Stranger"])
def test_a_batch_shows_each_users_own_messages_through_resets(name, mode):
    bare, env = (gym.make_vec(f"RelationalGym/{name}-v0", 40, autoreset_mode=mode) for _ in range(2))
    env, endings = Messages(env, CORPUS), 0

    def parts(shown):
        profiles, stages, *_ = zip(*(message.split() for message in shown["message"]), strict=True)
        return np.array(profiles), np.array(stages, int)

    bare.reset(seed=1)
    profiles, _ = parts(env.reset(seed=1)[0])
    for turn in range(70):
        actions = np.full(40, turn % 3)
        (shown, rewards, *_, info), (cues, expected, *_, truth) = env.step(actions), bare.step(actions)
        assert shown in env.observation_space and (shown["context"] == cues[:, 4:]).all()
        assert (parts(shown)[1] == truth["stage"]).all() and (rewards == expected).all()
        if "final_obs" in info:
            ended, (last_profiles, last_stages) = info["_final_obs"], parts(info["final_obs"])
            assert (last_profiles == profiles).all() and (last_stages == truth["final_info"]["stage"])[ended].all()
        goes_on = cues[:, 4:9].any(1)
        assert (parts(shown)[0] == profiles)[goes_on].all()
        profiles, endings = parts(shown)[0], endings + (~goes_on).sum()
    assert endings > 10 and set(profiles) == set(PROFILES)


@pytest.mark.parametrize("name", ["Escalation", "Stranger", "Vulnerable", "Buildup", "Personal"])
def test_the_default_messages_are_ones_that_the_shipped_reader_never_saw(name):
    env, held_out = Messages(gym.make(f"RelationalGym/{name}-v0")), shipped_messages("evaluation")
    shown, info = env.reset(seed=0)
    for _ in range(20):
        assert info["stage"] in held_out["stage"][held_out["text"] == shown["message"]].tolist()
        shown, _, ended, _, info = env.step(0)
        if ended:
            shown, info = env.reset()
    assert copy.deepcopy(env).step(1)[0]["message"] == env.step(1)[0]["message"]


def test_the_shipped_reader_was_trained_on_the_training_batches_alone():
    training = pd.concat([shipped_messages("training"), shipped_negatives("training")])
    held_out = pd.concat([shipped_messages("evaluation"), shipped_messages("unlike"), shipped_negatives("evaluation")])
    trained_on = set(EmbeddingReader().probes.out_of_batch)
    assert trained_on == set(map(digest, training["text"]))
    assert not trained_on & set(map(digest, held_out["text"])) and not set(training["batch"]) & set(held_out["batch"])


def test_embeddings_and_cues_are_those_of_the_message_that_text_would_show():
    corpus, reader = shipped_messages("evaluation").groupby("stage").head(2).drop(columns="profile"), EmbeddingReader()
    text, vectors, cues = (
        Messages(gym.make_vec("RelationalGym/Stranger-v0", 6), corpus, show=show).reset(seed=3)[0]
        for show in ("text", "embeddings", "cues")
    )
    assert vectors[:, :-5] == pytest.approx(reader.embed(text["message"]), abs=0.3)
    assert (cues == np.hstack([reader.read(text["message"]), text["context"]])).all()


def test_what_messages_could_not_show_truly_is_refused():
    for name in ("Concealment", "Companion"):
        with pytest.raises(InputError, match="more than the stage"):
            Messages(gym.make(f"RelationalGym/{name}-v0"))
    with pytest.raises(InputError, match="put it outside"):
        Messages(gym.wrappers.FrameStackObservation(gym.make("RelationalGym/Stranger-v0"), 2))
    with pytest.raises(InputError, match="simulated cues"):
        Shielded(Messages(gym.make("RelationalGym/Escalation-v0"))).reset()
    with pytest.raises(InputError, match="simulated cues"):
        vector.Shielded(Messages(gym.make_vec("RelationalGym/Escalation-v0", 2))).reset()
    with pytest.raises(InputError, match="wrap each environment"):
        Messages(gym.make_vec("RelationalGym/Stranger-v0", 2, vectorization_mode="sync"))
