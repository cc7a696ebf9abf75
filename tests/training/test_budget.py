import math

import pytest

from ctsieve import InputError
from ctsieve.training.budget import Budget, Timetable

SHARES = {"a": 1, "b": 1, "c": 2}
SECONDS = 405 / 0.98  # 400 are left beyond the reserve


def given(timetable, name, clock, taking=0):
    with timetable.stage(name) as budget:
        clock.pass_(taking)
    return budget.seconds


def test_a_budget_runs_out(clock):
    budget = Budget.of_minutes(1)
    clock.pass_(20)
    assert (budget.part(0.5).seconds, budget.part_of_rest(0.5).seconds) == (30, 20)
    assert not budget.is_spent
    clock.pass_(41)
    assert budget.is_spent
    assert not Budget.of_minutes(None).part_of_rest(0.1, reserve_seconds=9).is_limited


@pytest.mark.parametrize("minutes", [0, -1, math.nan, math.inf])
def test_an_impossible_time_is_refused(minutes):
    with pytest.raises(InputError, match="Give a time above 0"):
        Budget.of_minutes(minutes)


def test_a_late_stage_costs_the_others_in_proportion(tmp_path, clock):
    timetable = Timetable(Budget(SECONDS), SHARES, tmp_path / "t.json")
    seconds = [given(timetable, *stage) for stage in (("a", clock, 250), ("b", clock, 50))]
    assert [*seconds, given(timetable, "c", clock)] == pytest.approx([100, 50, 100])


def test_a_restart_counts_the_time_spent_but_not_the_pause(tmp_path, clock):
    given(Timetable(Budget(SECONDS), SHARES, tmp_path / "t.json"), "a", clock, 250)
    clock.pass_(9000)
    again = Timetable(Budget(SECONDS), SHARES, tmp_path / "t.json")
    assert [given(again, name, clock) for name in "ab"] == pytest.approx([100, 50])


@pytest.mark.parametrize("done", ["a", "ab", "abc"])
def test_a_higher_limit_is_shared_out_as_if_it_had_held_from_the_start(tmp_path, clock, done):
    first = Timetable(Budget(SECONDS), SHARES, tmp_path / "t.json")
    used = {name: 100 * SHARES[name] * (name in done) for name in SHARES}
    for name in done:
        given(first, name, clock, used[name])
    again = Timetable(Budget(805 / 0.98), SHARES, tmp_path / "t.json")
    seconds = [given(again, name, clock, 200 * SHARES[name] - used[name]) for name in SHARES]
    assert seconds == pytest.approx([200, 200, 400])
    assert again.budget.spent_seconds == pytest.approx(800)


def test_recipes_that_share_work_get_the_same_time_for_the_rest(tmp_path, clock):
    seconds = []
    for name, taking in (("first", 160), ("second", 1)):
        timetable = Timetable(Budget(SECONDS), SHARES, tmp_path / f"{name}.json")
        given(timetable, "a", clock, taking)
        timetable.charge_shared(tmp_path / "cost.json")
        seconds.append(given(timetable, "b", clock))
    assert seconds == pytest.approx([80, 80])
