import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastcore.errors import InvalidInput
from fastcore.search import Scores, Space, fitness, importance, planned_trials, search, stability, walk_forward_folds
from fastcore.times import DAY_MS

A = {"name": "a", "type": "int", "min": 0, "max": 200}
B = {"name": "b", "type": "float", "min": -1.0, "max": 1.0}
STEPPED = {"name": "s", "type": "float", "min": 0.1, "max": 0.3, "step": 0.1}
CHOICE = {"name": "c", "type": "categorical", "options": ["x", True, 3]}


def scores(values, trades):
    values = np.array(values, float)
    return Scores(values, values, values, np.broadcast_to(trades, len(values)))


def hill(trials):
    return scores([3 - ((trial["a"] - 140) / 50) ** 2 - 0.2 * (trial["b"] - 0.3) ** 2 for trial in trials], 200)


def by_sharpe(scored):
    return fitness(scored, "sharpe")


@pytest.mark.parametrize(("objective", "top"), [("sharpe", 5), ("omega", 5), ("sortino", 15), ("calmar", 30)])
@pytest.mark.parametrize("trades", [6, 50, 200, 900])
def test_fitness_is_jesses_for_a_winning_trial(objective, top, trades):
    expected = min(1, math.log10(trades) / math.log10(200)) * (1.7 + 0.5) / (top + 0.5)
    assert fitness(scores([1.7], trades), objective)[0] == pytest.approx(expected)


def test_losers_keep_their_order_below_winners_and_above_thin_trials():
    ranked = fitness(scores([0.0, -0.1, -3, -80, 9, -9, np.nan, 2, np.nan], [6, 6, 300, 6, 5, 5, 50, 0, -1]), "sharpe")
    assert np.all(np.diff(ranked[:6]) < 0)
    assert np.isnan(ranked[6:]).all()


def test_a_trial_with_no_loss_has_a_finite_fitness():
    assert fitness(scores([np.inf], 200), "sortino")[0] == pytest.approx(1)


def test_a_stepped_range_reaches_its_maximum():
    space = Space([STEPPED, CHOICE], {"held": 1})
    expected = [{"held": 1, "s": s, "c": c} for s, c in itertools.product([0.1, 0.2, 0.3], CHOICE["options"])]
    assert space.parameters(space.grid(100)) == expected
    assert sorted(map(repr, space.parameters(space.random(100, seed=3)))) == sorted(map(repr, expected))


@given(st.integers(3, 3000), st.integers(0, 99), st.sampled_from(["random", "grid"]))
def test_points_are_distinct_in_range_and_within_the_budget(count, seed, sampler):
    space = Space([A | {"min": 3, "step": 2}, B, CHOICE])
    points = space.grid(count) if sampler == "grid" else space.random(count, seed)
    trials = space.parameters(points)
    assert count / 2 < len({repr(trial) for trial in trials}) == planned_trials(space, sampler, count) <= count
    assert all(trial["a"] in range(3, 201, 2) and -1 <= trial["b"] <= 1 for trial in trials)


def test_tpe_learns_where_random_does_not_and_repeats_by_seed():
    def run(sampler, seed):
        return search(Space([A, B]), hill, by_sharpe, sampler=sampler, max_trials=96, seed=seed)

    guided, blind = run("tpe", 1), run("random", 1)
    assert np.median(guided.scores.objective[48:]) > 2.5 > np.median(blind.scores.objective[48:])
    assert np.array_equal(guided.points, run("tpe", 1).points)
    assert not np.array_equal(guided.points[:8], run("tpe", 2).points[:8])


def test_tpe_keeps_learning_after_its_study_is_handed_over():
    found = search(Space([A, B]), hill, by_sharpe, max_trials=700, seed=1)
    assert found.proposed == 700 and np.median(found.scores.objective[-100:]) > 2.5


@pytest.mark.parametrize("top", [40, 10**7])
@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
def test_every_sampler_keeps_to_the_constraints(sampler, top):
    space = Space([{"name": name, "type": "int", "min": 1, "max": top} for name in "xy"], constraints=["y >= 3 * x"])
    found = search(space, lambda sets: scores([one["x"] / top for one in sets], 50), by_sharpe, sampler=sampler)
    tried = space.parameters(found.points)
    assert all(one["y"] >= 3 * one["x"] for one in tried) and len(tried) >= (100 if sampler == "random" else 10)


def test_tpe_never_evaluates_a_point_twice():
    seen = []

    def evaluate(trials):
        seen.extend(trial["a"] for trial in trials)
        return scores([-abs(trial["a"] - 9) for trial in trials], 50)

    searched = search(Space([A]), evaluate, by_sharpe, max_trials=120)
    assert len(seen) == len(set(seen)) == len(searched.points) < searched.proposed == 120


def test_insight_finds_the_parameter_that_matters_and_the_plateau():
    searched = search(Space([A, B]), hill, by_sharpe, sampler="random", max_trials=500)
    shares = importance(searched)
    assert shares["a"] > 0.8 > 0.1 > shares["b"]
    assert stability(searched)["neighbours_median_sharpe"] > 2.7


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 30), st.booleans())
def test_folds_stay_in_range_and_test_after_they_train(training, testing, step, anchored):
    folds = walk_forward_folds(0, 90 * DAY_MS, training, testing, step, anchored)
    assert len(folds) == (90 - training - testing) // step + 1
    for number, fold in enumerate(folds):
        days = [fold.training_start / DAY_MS, fold.testing_start / DAY_MS, fold.testing_end / DAY_MS]
        assert days == [0 if anchored else number * step, number * step + training, number * step + training + testing]


def test_a_range_too_short_for_a_fold_is_refused():
    with pytest.raises(InvalidInput, match="needs 40 days, and the range has 39"):
        walk_forward_folds(0, 39 * DAY_MS, 30, 10)


def test_a_space_takes_jesses_own_types():
    space = Space([A | {"type": int, "max": 2}])
    assert [repr(trial["a"]) for trial in space.parameters(space.grid(9))] == ["0", "1", "2"]


@pytest.mark.parametrize("entry", [A | {"type": "integer"}, {"name": "a", "type": "int"}, CHOICE | {"options": []}])
def test_a_malformed_declaration_is_refused(entry):
    with pytest.raises(InvalidInput, match="needs type"):
        Space([entry])


@pytest.mark.parametrize(("arguments", "cause"), [(["sharp"], "not an objective"), (["sharpe", 1], "2 or more")])
def test_fitness_refuses_what_it_cannot_rank_by(arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        fitness(scores([1], 10), *arguments)
