import pytest

from ctsieve import load_recipe
from ctsieve.recipe.continuation import adapting, fine_tuning, rebased

BASE = load_recipe(learning_rate=0.003, proposer_rate=0.004)
TUNED = fine_tuning().applied(BASE)


def test_fine_tuning_takes_a_tenth_of_the_rates_and_a_quarter_of_the_steps():
    assert (TUNED.learning_rate, TUNED.proposer_rate) == pytest.approx((3e-4, 4e-4))
    assert (TUNED.steps, TUNED.proposer_steps, TUNED.freeze_norm) == (3000, 5000, True)


@pytest.mark.parametrize(("verdicts", "steps"), [(2, 40), (100, 400)])
def test_adapting_takes_a_hundredth_of_the_rate_and_four_steps_a_verdict(verdicts, steps):
    adapted = adapting().applied(TUNED, verdicts=verdicts)
    assert (adapted.learning_rate, adapted.steps) == (pytest.approx(3e-5), steps)


def test_what_the_user_set_stays():
    assert adapting().applied(TUNED, verdicts=100, keep={"steps", "learning_rate"}) == TUNED


def test_a_schedule_of_epochs_stays_one():
    roth = load_recipe(method="roth-2.5d")
    assert adapting().applied(fine_tuning().applied(roth), verdicts=9).steps == "epochs"


def test_a_base_keeps_what_the_weights_depend_on_but_not_the_rates():
    run = TUNED.changed(window_hu=(0, 100), learning_rate=0.5)
    assert rebased(run, BASE) == BASE.changed(window_hu=(0, 100))
