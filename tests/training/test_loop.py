import pytest
import torch

from ctsieve import InputError
from ctsieve.training import loop
from ctsieve.training.budget import Budget


def fit(path, *, dies_at=None, schedule=None, each_step=lambda: None, **options):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(3, 1))

    def loss(step):
        if step == dies_at:
            raise KeyboardInterrupt
        each_step()
        inputs = torch.randn(8, 3, generator=torch.Generator().manual_seed(step))
        return (module(inputs) - inputs.sum(1, keepdim=True)).square().mean()

    progress = loop.optimise(
        "line",
        module,
        torch.optim.AdamW(module.parameters(), 0.1),
        schedule or loop.Schedule(60, checks=10, patience=2),
        batch=lambda step, _: step,
        loss=loss,
        checkpoint=path,
        **{name: make(module) for name, make in options.items()},
    )
    return module, progress


def test_an_interrupted_run_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "a.npz", dies_at=30)
    resumed, _ = fit(tmp_path / "a.npz", dies_at=29)  # a fresh start would die
    assert torch.equal(resumed[1].weight, fit(tmp_path / "b.npz")[0][1].weight)


def test_training_stops_when_validation_stalls_and_keeps_the_best(tmp_path):
    seen = []

    def validator(module):
        def validate():
            seen.append(module[1].weight.clone())
            return [3.0, 1.0, 2.0, 2.0][len(seen) - 1]

        return validate

    module, progress = fit(tmp_path / "a.npz", validate=validator)
    assert progress.steps == 24
    assert torch.equal(module[1].weight, seen[1])


def test_a_time_limit_replaces_the_steps_and_is_kept_across_a_restart(tmp_path, monkeypatch, clock):
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
    timed = {"schedule": loop.Schedule.filling(Budget(40), 5), "each_step": lambda: clock.pass_(2)}
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "a.npz", dies_at=12, **timed)
    clock.pass_(1000)
    assert fit(tmp_path / "a.npz", **timed)[1].steps == 20


def test_a_finished_run_goes_on_only_under_a_higher_limit(tmp_path, clock):
    def run(seconds, limit):
        before, schedule = clock.now, loop.Schedule.filling(Budget(seconds, whole=Budget(limit)), 5)
        _, progress = fit(tmp_path / "a.npz", schedule=schedule, each_step=lambda: clock.pass_(2))
        return progress.steps, clock.now - before

    assert [run(40, 100), run(50, 100), run(100, 250), run(20, 50)] == [
        (20, 40),
        (20, 0),
        (50, 60),
        (50, 0),
    ]


def test_a_cut_checkpoint_is_named(tmp_path):
    fit(path := tmp_path / "a.npz")
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match=r"a\.npz: is missing or damaged"):
        fit(path)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_each_step_gets_its_own_batch_drawn_after_the_last_check(tmp_path, monkeypatch, threads):
    monkeypatch.setenv("CTSIEVE_THREADS", threads)
    module, checks, taken = torch.nn.Linear(1, 1), [], []

    def loss(batch):
        taken.append(batch)
        return module.weight.sum()

    loop.optimise(
        "line",
        module,
        torch.optim.SGD(module.parameters(), 0.1),
        loop.Schedule(40, checks=4),
        batch=lambda step, share: (step, share, len(checks)),
        loss=loss,
        checkpoint=tmp_path / "a.npz",
        between=checks.append,
    )
    assert taken == [(step, step / 40, step // 10) for step in range(40)]
