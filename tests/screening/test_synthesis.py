from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyedge import InputError
from pyedge.samples import Samples
from pyedge.schema import Schema
from pyedge_training.synthesis import sampling
from pyedge_training.synthesis.checks import check
from pyedge_training.synthesis.diffusion import Diffusion, TabDdpm
from pyedge_training.synthesis.rules import Rule
from pyedge_training.synthesis.sampling import MAX_ROUNDS, synthesise
from pyedge_training.tabnet.rows import Rows

SCHEMA = Schema(
    ("TS", "Fat [%]", "Solids not fat", "Farm"),
    ("y",),
    categories={"Farm": ("hill", "north", "south")},
    classes=("0", "1"),
)
ROWS = np.array([[12.6, 4, 8.5, 0], [14, 4, 8.5, 1], [8, -1, 9, 2]], np.float32)
BRIEF = Diffusion(batches=5, steps=3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("abs(TS - (Fat + `Solids not fat`)) <= 0.5", [1, 0, 1]),
        (" abs(ts \u2212 fat - solids_not_fat) ≤ 0.5", [1, 0, 1]),
        ("0 < Fat < 5 and not TS > 13", [1, 0, 0]),
        ('Farm == "North" or -`Fat [%]` >= 1', [0, 1, 1]),
        ("'hill' != Farm", [0, 1, 1]),
        ("2 * Fat^2 == 32", [1, 1, 0]),
        ("log(Fat) > 0", [1, 1, 0]),
        ("min(TS, 13, 99) / max(Fat, 1) < 3.2", [1, 0, 0]),
        ("9 ** 9 ** 9 ** 9 > 1 / 0", [0, 0, 0]),
    ],
)
def test_a_rule_holds_where_it_should(text, expected):
    assert Rule.parse(text, SCHEMA).holds(ROWS).tolist() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os').getcwd() > 0", "cannot"),
        ("TS.real > 0", "cannot"),
        ("[TS][0] > 0", "cannot"),
        ("(lambda: 1)() > 0", "cannot"),
        ("Fat + 1", "not a condition"),
        ("Fat = 1", "cannot be read"),
        ("Protein > 0", "Protein, which is not one input"),
        ("Farm > 0", "which is text"),
        ("Farm == 'east'", "never is"),
        ("-" * 500 + "Fat > 0", "too deeply"),
        ("(" * 400 + "Fat" + ")" * 400 + " > 0", "cannot be read"),
        ("Fat > 0" + " and Fat > 0" * 100, "1,000 characters"),
    ],
)
def test_anything_else_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        Rule.parse(text, SCHEMA)


@given(st.lists(st.sampled_from([*"()+-*/<>`', .1", "TS", "Farm", "==", "abs", " and ", "**"])))
def test_any_text_is_a_rule_or_an_input_error(parts):
    try:
        rule = Rule.parse("".join(parts), SCHEMA)
    except InputError:
        return
    assert rule.holds(ROWS).dtype == bool


@pytest.fixture(scope="module")
def rows():
    """Events have more fat, and come from the hill farm when it is highest."""
    random, y = np.random.default_rng(0), np.arange(1500) < 300
    fat, other = random.normal(3.5 + y, 0.3), random.normal(8.8, 0.2, len(y))
    farm = np.where(y, np.where(fat > 4.5, 0, 1), random.integers(3, size=len(y)))
    x = np.c_[fat + other + random.normal(0, 0.1, len(y)), fat, other, farm].astype(np.float32)
    return Rows.of(Samples.of(SCHEMA, x, y[:, None].astype(float)), 0)


def test_synthetic_events_follow_the_real_ones_and_the_rules(rows):
    rule = Rule.parse("abs(TS - (Fat + `Solids not fat`)) <= 0.2", SCHEMA)
    synthesis = synthesise(rows, 1, 4, Diffusion(batches=800), [rule])
    (made,) = synthesis.events
    found = check(rows.samples.inputs[rows.y], made)
    assert len(made) == 4 * 240 and rule.holds(made).all()
    assert 0.6 < synthesis.acceptance < 0.99 and synthesis.rejected[rule.text] > 0
    assert found.distances.max() < 0.15 and found.correlation_gap < 0.2
    assert not found.piled.any() and not found.not_finite and found.copies < 0.02 * len(made)
    assert np.mean((made[:, 1] > 4.5) == (made[:, 3] == 0)) > 0.8


def test_sampling_gives_up_on_a_rule_that_nothing_obeys(rows):
    synthesis = synthesise(rows, 2, 1, BRIEF, [Rule.parse("Fat > 100", SCHEMA)])
    assert (synthesis.accepted, synthesis.drawn) == (0, MAX_ROUNDS * 2 * 256)
    assert "'Fat > 100'" in synthesis.shortfall and "100% of the real" in synthesis.notes[0]


def test_a_fold_is_hidden_from_the_diffusion_model_that_serves_it(rows, monkeypatch):
    seen = []

    def watched(tables, *rest):
        seen.extend(x for x, _ in tables)
        return TabDdpm(tables, *rest)

    monkeypatch.setattr(sampling, "TabDdpm", watched)
    synthesise(rows, 5, 1, BRIEF)
    assert len(seen) == 5
    for fold, x in enumerate(seen):
        assert not np.isin(
            rows.samples.inputs[rows.fold == fold] @ [1.0, 3, 7, 0], x @ [1.0, 3, 7, 0]
        ).any()


def test_copies_and_replicates_share_a_fold(rows):
    twice = rows.samples.take(np.tile(np.arange(1500), 2))
    assert np.array_equal(*np.split(Rows.of(twice, 0).fold, 2))
    named = Rows.of(replace(rows.samples, ids=[row // 2 for row in range(1500)]), 0)
    assert np.array_equal(named.fold[::2], named.fold[1::2])
    assert np.bincount(named.fold[named.y]).tolist() == [60] * 5


def test_the_checks_find_copies_nan_and_piles(rows):
    real, made = rows.samples.inputs[:150, :3], rows.samples.inputs[150:300, :3].copy()
    assert check(real, made).copies < 3 and not check(real, made).piled.any()
    made[:10], made[10:13, 0], made[13:40, 1] = real[:10], np.nan, 9
    found = check(real, made)
    assert found.copies >= 10 and found.not_finite == 3 and found.piled.tolist() == [0, 1, 0]
