import copy

import pytest
from support.vision_model_cases import node_names, transformer
from support.vision_recordings import RECORDED

import rushlight
from rushlight import nn, vision
from rushlight.vision.models.feature_extraction import create_feature_extractor, get_graph_node_names


class Twice(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.norm, self.last = nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 1)

    def forward(self, x):
        x = self.layer(self.layer(x) + 1)
        return self.last(self.norm(x) if self.training else x + 2)


def test_nodes_have_torchvisions_names():
    assert node_names(vision, rushlight).tolist() == RECORDED["node_names"].tolist()
    training, evaluation = get_graph_node_names(nn.Sequential(Twice()))
    assert training == ["input", "0.layer", "0.add", "0.layer_1", "0.norm", "0.last"]
    assert evaluation == ["input", "0.layer", "0.add", "0.layer_1", "0.add_1", "0.last"]


def test_an_extractor_shares_only_the_layers_that_it_needs_and_follows_the_mode():
    model, x = Twice(), rushlight.randn(3, 2)
    model.last.eval()
    wanted = {"train_return_nodes": {"norm": "late", "layer": "early"}, "eval_return_nodes": ["add_1"]}
    extractor = create_feature_extractor(model, **wanted)
    assert [each.training for each in model.modules()] == [True, True, True, False]
    assert dict(extractor.named_children()) == {"layer": model.layer, "norm": model.norm}
    second = model.layer(model.layer(x) + 1)
    assert list(extractor(x)) == ["early", "late"]
    rushlight.testing.assert_close(extractor(x), {"early": model.layer(x), "late": model.norm(second)})
    rushlight.testing.assert_close(copy.deepcopy(extractor).eval()(x), {"add_1": second + 2})


def test_a_path_stands_for_its_last_node_and_checks_are_kept():
    model, images = transformer(vision.models).eval(), rushlight.rand(2, 3, 32, 32)
    seen = {}
    model.encoder.layers[0].register_forward_hook(lambda module, inputs, output: seen.update(first=output))
    model(images)
    expected = dict(seen)
    extractor = create_feature_extractor(model, {"encoder.layers.encoder_layer_0": "first"})
    rushlight.testing.assert_close(extractor(images), expected)
    with pytest.raises(RuntimeError, match=r"\(N, C, 32, 32\)"):
        extractor(images.view(2, 3, 16, 64))


def test_an_assertion_is_traced_and_kept():
    class Checked(nn.Module):
        def forward(self, x):
            rushlight._assert(x.shape[0] == 2, "two rows")
            return x + 1

    extractor = create_feature_extractor(Checked(), ["add"])
    assert extractor(rushlight.ones(2))["add"].tolist() == [2, 2]
    with pytest.raises(AssertionError, match="two rows"):
        extractor(rushlight.ones(3))


def test_bad_input():
    with pytest.raises(ValueError, match="no node 'norm'"):
        create_feature_extractor(Twice(), ["norm"])
    with pytest.raises(ValueError, match="either return_nodes"):
        create_feature_extractor(Twice(), train_return_nodes=["norm"])
