import pytest
import torch

from ctsieve import CtsieveError
from ctsieve.training import loop
from ctsieve.training.export import export_graph, load_weights


def fit(path, *, dies_at=None, **options):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(3, 1))

    def loss(step):
        if step == dies_at:
            raise KeyboardInterrupt
        inputs = torch.randn(8, 3, generator=torch.Generator().manual_seed(step))
        return (module(inputs) - inputs.sum(1, keepdim=True)).square().mean()

    progress = loop.optimise(
        "line",
        module,
        torch.optim.AdamW(module.parameters(), 0.1),
        loop.Budget(60, checks=10, patience=2),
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


def test_a_graph_that_differs_from_its_network_is_not_written(tmp_path):
    names = {"input_name": "x", "output_name": "y", "dynamic_axes": {0: "n"}}
    one, other, graph = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2), tmp_path / "a.onnx"
    with pytest.raises(CtsieveError, match="disagree"):
        export_graph(one, torch.ones(2, 3), graph, weights_of=other, **names)
    assert not graph.exists()
    export_graph(one, torch.ones(2, 3), graph, **names)
    load_weights(other, graph)
    assert torch.equal(one.weight, other.weight)
