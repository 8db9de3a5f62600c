import os

import pytest

os.environ["DDE_BACKEND"] = "pytorch"
dde = pytest.importorskip("deepxde")

import numpy as np
import torch


def poisson(activation, scale=1.0):
    dde.config.set_random_seed(0)
    interval = dde.geometry.Interval(-1, 1)
    ends = dde.icbc.DirichletBC(interval, lambda x: 0, lambda x, on_boundary: on_boundary)
    data = dde.data.PDE(interval, lambda x, u: scale * dde.grad.hessian(u, x) + torch.sin(x), ends, 16, 2)
    return dde.Model(data, dde.nn.FNN([1, 8, 8, 1], activation, "Glorot uniform"))


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_network_and_a_coefficient_are_trained(activation, mode, recorded, tmp_path):
    scale = dde.Variable(2.0)
    model = poisson(activation, scale)
    model.compile("adam", lr=0.01, external_trainable_variables=scale)
    history, _ = model.train(iterations=6, display_every=3)
    model.restore(model.save(str(tmp_path / "model")))
    recorded([history.loss_train, scale, model.predict(np.array([[0.25]]))])


def test_lbfgs(mode, recorded, monkeypatch):
    for name in ("maxiter", "iter_per_step"):
        monkeypatch.setitem(dde.optimizers.LBFGS_options, name, 4)
    model = poisson("tanh")
    model.compile("L-BFGS")
    recorded(model.train()[0].loss_train)


def test_an_operator_network(mode, recorded):
    dde.config.set_random_seed(0)
    functions, points, values = (np.random.rand(*shape).astype("float32") for shape in [(6, 5), (7, 1), (6, 7)])
    data = dde.data.TripleCartesianProd((functions, points), values, (functions, points), values)
    model = dde.Model(data, dde.nn.DeepONetCartesianProd([5, 8], [1, 8], "relu", "Glorot normal"))
    model.compile("adam", lr=0.01)
    recorded(model.train(iterations=4, display_every=2)[0].loss_train)
