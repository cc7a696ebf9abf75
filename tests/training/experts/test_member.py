import pytest

from ctsieve import load_recipe
from ctsieve.networks.building import build_members
from ctsieve.training.budget import Budget
from ctsieve.training.experts.member import make_optimiser, make_schedule, rate_factor
from ctsieve.training.experts.steps import batch_size

ROTH = load_recipe(method="roth-2.5d")


def stage_at(schedule, share):
    return batch_size(ROTH, schedule, share), rate_factor(ROTH, schedule, 0, share)


def test_roths_stages_last_700_300_100_and_100_epochs():
    schedule = make_schedule(ROTH, candidates=16, budget=Budget())  # an epoch is 1,600 views
    assert schedule.steps == 25_000 + 5_000 + 10_000
    stages = [stage_at(schedule, step / 40_000) for step in (0, 24_999, 25_001, 29_999, 30_001)]
    assert stages == [(64, 1), (64, 1), (32, 0.1), (32, 0.1), (16, 0.01)]


def test_a_time_is_shared_as_the_epochs_are():
    schedule = make_schedule(ROTH, candidates=16, budget=Budget(1200))
    stages = [stage_at(schedule, second / 1200) for second in (999, 1001, 1101, 1200)]
    assert stages == [(64, 1), (32, 0.1), (16, 0.01), (16, 0.01)]


def test_roths_rates_and_decay_are_those_released():
    network = build_members(ROTH, 1)[0]
    groups = make_optimiser(network, ROTH).param_groups
    settings = {p: (g["lr"], g["weight_decay"]) for g in groups for p in g["params"]}
    assert len(settings) == len(list(network.parameters()))
    assert settings[network.convolutions[4].weight] == (0.001, 0)
    assert settings[network.local[0].weight] == settings[network.full.weight] == (0.001, 0.004)
    assert settings[network.output.weight] == (0.001, 0.01)
    assert settings[network.local[1].bias] == (0.002, 0)


def test_euns_rate_falls_by_four_percent_every_500_steps():
    recipe = load_recipe(method="eun-ae")
    schedule = make_schedule(recipe, 10, Budget())
    factors = [rate_factor(recipe, schedule, step, 0.5) for step in (499, 500, 1000)]
    assert factors == pytest.approx([1, 0.96, 0.9216])
