import pytest
import torch

from ctsieve import CtsieveError
from ctsieve.networks.building import load_weights
from ctsieve.training.export import export_graph


class TwoFaced(torch.nn.Linear):
    def forward(self, values):
        return super().forward(values) + float(torch.onnx.is_in_onnx_export())


def test_a_graph_that_differs_from_its_network_is_not_written(tmp_path):
    names = {"input_name": "x", "output_name": "y", "dynamic_axes": {0: "n"}}
    one, other, graph = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2), tmp_path / "a.onnx"
    with pytest.raises(CtsieveError, match="disagree"):
        export_graph(TwoFaced(3, 2), torch.ones(2, 3), graph, **names)
    assert not graph.exists()
    export_graph(one, torch.ones(2, 3), graph, **names)
    load_weights(other, graph)
    assert torch.equal(one.weight, other.weight)
