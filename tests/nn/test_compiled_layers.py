import pytest
from support.comparison import assert_same

import rushlight
from rushlight import nn


def trained(wrap, momentum):
    rushlight.manual_seed(0)
    layers = [nn.Embedding(6, 4, padding_idx=0), nn.Linear(4, 4), nn.BatchNorm1d(4, momentum=momentum)]
    model = nn.Sequential(*layers, nn.SiLU(inplace=True), nn.Dropout(0.2), nn.Linear(4, 3))
    optimizer = rushlight.optim.SGD(model.parameters(), lr=0.1)

    @wrap
    def step(x, y):
        optimizer.zero_grad()
        loss = nn.CrossEntropyLoss()(model(x), y)
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        return loss, norm

    results = []
    for training in [True] * 6 + [False] * 2 + [True] * 2:
        model.train(training)
        results += step(rushlight.randint(6, (8,)), rushlight.randint(3, (8,)))
    return step, [*results, *model.state_dict().values()]


@pytest.mark.parametrize("momentum", [0.1, None])
def test_stateful_layers_and_clipping_compile_whole(momentum):
    step, results = trained(rushlight.compile(fullgraph=True), momentum)
    assert_same(results, trained(lambda step: step, momentum)[1])
    assert step.stats.native_calls > 0 and not step.stats.fallback_ops


def test_a_compiled_loss_checks_its_targets():
    loss, logits = rushlight.compile(nn.CrossEntropyLoss(), fullgraph=True), rushlight.ones(2, 3)
    for _ in range(5):
        loss(logits, rushlight.tensor([0, -100]))
    assert loss.stats.native_calls > 0
    with pytest.raises(IndexError, match="target 3 is out of bounds for 3 classes"):
        loss(logits, rushlight.tensor([0, 3]))
