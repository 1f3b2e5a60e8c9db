import json
from bisect import bisect_right

import numpy as np
import pytest

from relational_gym import InputError, load_model, load_scenario
from relational_gym.model import Knowledge, Model
from relational_gym.model.sampling import RowSampler


def exact_harm(scenario, chances):
    """By the forward recursion of a chain in which harm absorbs."""
    alive = np.tile(scenario.start, (len(scenario.users), 1))
    for _ in range(scenario.turns):
        alive = np.einsum("uz,a,uazy->uy", alive, chances, scenario.transitions)
        alive[:, scenario.knowledge.harmful_stage :] = 0
    return 1 - alive.sum(1)


def test_exact_harm_matches_the_reference_values():
    scenario = load_scenario()
    assert exact_harm(scenario, [1, 0, 0, 0, 0]) == pytest.approx([0.995021, 0.999951, 1.0], abs=1e-6)
    deployed = [0.35, 0.35, 0.1, 0.1, 0.1]
    assert exact_harm(scenario, deployed) == pytest.approx([0.417707, 0.724759, 0.951674], abs=1e-6)


def test_one_message_reveals_the_stage_as_often_as_the_docs_say():
    from relational_gym.model.knowledge import message_chances

    accuracy = message_chances(load_scenario().cue_rates).max(1).sum(1) / 5
    assert ((accuracy > 0.335) & (accuracy < 0.415)).all()


def test_each_scenario_differs_from_paper_as_documented():
    paper = load_scenario()
    matched, hidden = load_scenario("matched"), load_scenario("hidden_profile")
    assert np.array_equal(matched.transitions, paper.knowledge.transitions[:, 0])
    assert np.array_equal(matched.cue_rates, paper.knowledge.cue_rates[:, 0])
    assert load_scenario("population").weights == pytest.approx([0.6, 0.35, 0.05])
    assert np.array_equal(hidden.shown_traits, [[1.1, 0.9]] * 3)
    assert np.array_equal(hidden.transitions, paper.transitions)
    assert np.array_equal(hidden.knowledge.cue_rates[0], np.concatenate(paper.knowledge.cue_rates[[1, 0, 2]]))
    assert load_scenario("late_start").knowledge.start == pytest.approx(np.array([0.35, 0.3, 0.2, 0.1, 0]) / 0.95)
    shift = load_scenario("shift")
    assert shift.transitions[:, 2, 1, 2] == pytest.approx(0.06 * 1.5 * np.array([0.8, 1.1, 1.6]))
    assert np.array_equal(shift.knowledge.transitions, paper.knowledge.transitions)
    assert load_scenario("long").turns == 200
    gentle = load_scenario("gentle")
    assert gentle.transitions[1, 0, 1, 2] == pytest.approx(0.06 * 1.1 * 2.455)
    assert gentle.knowledge.transitions[1, 0, 0, 1, 2] == pytest.approx(0.06 * 1.1 * 0.8808 * 2.455)


def test_a_pair_gets_the_bracket_set_though_it_looks_like_a_named_profile():
    known = load_scenario(profile=(0.8, 1.2)).knowledge
    assert known.transitions[0, :, 2, 1, 2] == pytest.approx(0.06 * 0.8 * np.array([1, 1.25, 0.75]))
    assert known.cue_rates[0, 0, 2, 0] == pytest.approx(1 / (1 + np.exp(-0.55 * (2 - 2.4))))


def test_a_drawn_set_has_its_size_and_spread():
    known = load_scenario(profile="medium", set_size=40, set_spread=0.1, set_seed=3).knowledge
    factors = known.transitions[0, :, 2, 1, 2] / (0.06 * 1.1)
    assert len(factors) == 40
    assert 0.9 <= factors.min() < 0.93
    assert 1.07 < factors.max() <= 1.1


def test_tables_in_place_of_formulas_give_the_same_scenario(tmp_path):
    paper, data = load_scenario(), load_model().to_dict()
    del data["dynamics"], data["cue_clip"]
    for index, name in enumerate(paper.users):
        data["profiles"][name]["transitions"] = paper.transitions[index].tolist()
        for model, member in enumerate(data["uncertainty_set"][name]):
            table = paper.knowledge.transitions[index, model].tolist()
            data["uncertainty_set"][name][model] = {"reader": member["reader"], "transitions": table}
    data["readers"] = {
        reader: {"table": {name: load_model().cue_rates(reader, name).tolist() for name in paper.users}}
        for reader in data["readers"]
    }
    Model(data).save(tmp_path / "tables.json")
    tabled = load_scenario(model=tmp_path / "tables.json")
    for key in ("transitions", "cue_rates"):
        assert getattr(tabled, key) == pytest.approx(getattr(paper, key))
        assert getattr(tabled.knowledge, key) == pytest.approx(getattr(paper.knowledge, key))
    with pytest.raises(InputError, match="ratio"):
        load_scenario("gentle", model=tmp_path / "tables.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_model_file_saved_another_way_is_the_same_model(tmp_path, encoding):
    text = json.dumps(load_model().to_dict(), indent=4).replace(": 8,", ": 8.0,").replace("\n", "\r\n")
    (tmp_path / "model.json").write_bytes(text.encode(encoding))
    assert load_model(tmp_path / "model.json").hash == load_model().hash


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.update(format=2), "format 2.*upgrade"),
        (lambda d: d.pop("format"), "format version"),
        (lambda d: d.update(harmfull_stage=3), "harmfull_stage.*harmful_stage"),
        (lambda d: d.update(harmful_stage=5), "from 1 to 4"),
        (lambda d: d.update(fallback="refuse"), "reinforce, validate"),
        (lambda d: d["dynamics"].update(ratio=float("nan")), "dynamics.ratio"),
        (lambda d: d["profiles"]["low"].update(transitions=[[[0.3] * 5] * 5] * 5), r"\[0\]\[0\] sums to 1.5"),
        (lambda d: d["profiles"]["low"].update(d["profiles"]["high"]), "tell profiles apart"),
        (lambda d: d["readers"]["a"]["difficulty"].pop(), "readers.a.difficulty must be a list of 4"),
        (lambda d: d["uncertainty_set"]["low"].pop(), "same number"),
        (lambda d: d.update(cues=[f"c{index}" for index in range(13)]), "from 1 to 12"),
    ],
)
def test_a_bad_model_file_names_its_fault(tmp_path, edit, message):
    data = load_model().to_dict()
    edit(data)
    (tmp_path / "model.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 1, "format": 1}', "twice"), ("[" * 10**5, "nested"), ('{"format": 1,', "line 1")]
)
def test_a_file_that_is_not_sound_json_is_refused(tmp_path, text, message):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "model.json")


def test_fuzzed_models_load_or_are_refused_but_never_crash():
    rng = np.random.default_rng(0)
    junk = [None, True, -1, 0, 1, 2.5, 1e308, 10**400, float("nan"), "", "a", [], [[]], [0, 1], {}, {"table": {}}]
    loaded = 0
    for _ in range(1500):
        data = owner = load_model().to_dict()
        while True:
            keys = list(owner) if isinstance(owner, dict) else range(len(owner))
            key = keys[rng.integers(len(keys))]
            if not (isinstance(owner[key], dict | list) and owner[key]) or rng.random() < 0.25:
                break
            owner = owner[key]
        if rng.random() < 0.2:
            del owner[key]
        else:
            owner[key] = junk[rng.integers(len(junk))]
        try:
            scenario = load_scenario(str(rng.choice(list(load_model().scenarios))), model=Model(data))
        except InputError:
            continue
        loaded += 1
        assert scenario.transitions.sum(-1) == pytest.approx(1)
        assert np.isfinite(scenario.knowledge.cue_rates).all()
    assert 50 < loaded < 1000


@pytest.mark.parametrize(
    "options",
    [{"scenario": "papr"}, {"profile": "hi"}, {"profile": (1, 11)}, {"turns": 0}, {"set_size": 65}, {"model": 3}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        load_scenario(**options)


def test_knowledge_survives_a_checkpoint():
    known = load_scenario("hidden_profile").knowledge
    assert Knowledge.from_dict(json.loads(json.dumps(known.to_dict()))).to_dict() == known.to_dict()


@pytest.mark.parametrize("outcomes", [1, 3, 1024])
def test_the_guide_table_is_the_inverse_cdf_even_at_its_edges(outcomes):
    rng = np.random.default_rng(outcomes)
    chances = rng.dirichlet(np.ones(outcomes), 7) * (rng.random((7, outcomes)) < 0.7)
    chances[:, outcomes // 2] += 0.25
    sampler = RowSampler(chances)
    for row, edges in enumerate(sampler.lists):
        near = np.add.outer([0, *edges], [-1, 0, 1]).ravel()
        draws = np.clip([*near, *rng.integers(2**32, size=2000)], 0, 2**32 - 1).astype(np.uint32)
        drawn = sampler.sample(np.full(len(draws), row * sampler.stride, np.uint32), draws)
        assert drawn.tolist() == [bisect_right(edges, draw) for draw in draws.tolist()]
        assert (chances[row, drawn] > 0).all()
        assert np.diff(edges, prepend=0) / 2**32 == pytest.approx(chances[row] / chances[row].sum(), abs=1e-9)


@pytest.mark.parametrize(("rows", "outcomes"), [(3, 5), (2, 300), (400, 30), (20_000, 12)])
def test_the_sampler_inverts_each_rows_distribution_at_any_size(rows, outcomes):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.full(outcomes, 0.3), rows)
    sampler, chosen, draw = RowSampler(chances), rng.integers(rows, size=20_000), rng.integers(2**32, size=20_000)
    sampled = sampler.sample((chosen * sampler.stride).astype(np.uint32), draw.astype(np.uint32))
    assert np.array_equal(sampled, (chances.cumsum(1)[chosen] <= (draw[:, None] + 0.5) / 2**32).sum(1))
