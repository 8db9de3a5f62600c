import pytest

pytest.importorskip("pyro")

import pyro
import pyro.distributions as dist
import torch
from pyro import infer, poutine
from pyro.infer import autoguide
from pyro.nn import PyroModule, PyroParam, PyroSample
from torch.distributions import constraints


@pytest.fixture(autouse=True)
def seeded():
    pyro.clear_param_store()
    pyro.set_rng_seed(0)


def regression(x, y=None):
    weight = pyro.sample("weight", dist.Normal(0.0, 2.0).expand([2]).to_event(1))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 1.0))
    with pyro.plate("data", len(x)):
        return pyro.sample("y", dist.Normal((x * weight).sum(-1), noise), obs=y)


def points():
    x = torch.randn(20, 2)
    return x, x @ torch.tensor([1.5, -2.0]) + 0.3 * torch.randn(20)


def fit(model, guide, *args, loss=None, steps=8):
    svi = infer.SVI(model, guide, pyro.optim.ClippedAdam({"lr": 0.05}), loss or infer.Trace_ELBO())
    return [svi.step(*args) for _ in range(steps)]


def test_the_coin_of_the_introduction(mode, recorded):
    def model(data):
        fairness = pyro.sample("fairness", dist.Beta(10.0, 10.0))
        for index in pyro.plate("flips", len(data)):
            pyro.sample(f"flip_{index}", dist.Bernoulli(fairness), obs=data[index])

    def guide(data):
        alpha = pyro.param("alpha", torch.tensor(15.0), constraint=constraints.positive)
        beta = pyro.param("beta", torch.tensor(15.0), constraint=constraints.positive)
        pyro.sample("fairness", dist.Beta(alpha, beta))

    losses = fit(model, guide, torch.tensor([1.0, 1, 1, 0, 0]))
    recorded([losses, pyro.param("alpha")], rtol=1e-3)  # PyTorch approximates the gradient of a beta sample


GUIDES = ["Delta", "Normal", "DiagonalNormal", "MultivariateNormal", "LowRankMultivariateNormal", "IAFNormal"]


@pytest.mark.parametrize("name", [*GUIDES, "NormalMessenger", "Structured", "Gaussian"])
def test_autoguide(name, mode, recorded):
    x, y = points()
    guide = getattr(autoguide, f"Auto{name}")(regression)
    losses = fit(regression, guide, x, y)
    recorded([losses, infer.Predictive(regression, guide=guide, num_samples=2)(x[:2])])


@pytest.mark.parametrize("name", ["JitTrace", "TraceMeanField", "TraceGraph", "JitTraceMeanField", "Renyi"])
def test_objective(name, mode, recorded):
    objective = getattr(infer, "RenyiELBO" if name == "Renyi" else f"{name}_ELBO")
    recorded(fit(regression, autoguide.AutoNormal(regression), *points(), loss=objective(num_particles=2)))


def test_enumerating_a_mixture(mode, recorded):
    @infer.config_enumerate
    def model(data):
        weights = pyro.sample("weights", dist.Dirichlet(torch.ones(2)))
        with pyro.plate("components", 2):
            locs = pyro.sample("locs", dist.Normal(0.0, 10.0))
        with pyro.plate("data", len(data)):
            pyro.sample("obs", dist.Normal(locs[pyro.sample("which", dist.Categorical(weights))], 1.0), obs=data)

    data = torch.tensor([0.0, 1, 10, 11, 12])
    guide = autoguide.AutoDelta(poutine.block(model, hide=["which"]))
    losses = fit(model, guide, data, loss=infer.TraceEnum_ELBO(max_plate_nesting=1))
    trained = poutine.replay(model, trace=poutine.trace(guide).get_trace(data))
    decoded = infer.infer_discrete(trained, temperature=0, first_available_dim=-2)
    recorded([losses, poutine.trace(decoded).get_trace(data).nodes["which"]["value"]])


def test_a_variational_autoencoder_on_subsamples(mode, recorded):
    encoder, decoder, images = torch.nn.Linear(6, 4), torch.nn.Linear(2, 6), torch.rand(10, 6).round()

    def model():
        pyro.module("decoder", decoder)
        with pyro.plate("data", 10) as batch:
            code = pyro.sample("code", dist.Normal(images.new_zeros(2), 1).to_event(1))
            pyro.sample("obs", dist.Bernoulli(decoder(code).sigmoid()).to_event(1), obs=images[batch])

    def guide():
        pyro.module("encoder", encoder)
        with pyro.plate("data", 10, subsample_size=4) as batch:
            loc, log_scale = encoder(images[batch]).chunk(2, -1)
            pyro.sample("code", dist.Normal(loc, log_scale.exp()).to_event(1))

    recorded(fit(model, guide))


@pytest.mark.parametrize("jit", [0, 1])
def test_nuts(jit, mode, recorded):
    x, y = (each.double() for each in points())

    def model():
        weight = pyro.sample("weight", dist.Normal(x.new_zeros(2), 2).to_event(1))
        noise = pyro.sample("noise", dist.HalfCauchy(x.new_ones(())))
        pyro.sample("y", dist.Normal(x @ weight, noise).to_event(1), obs=y)

    kernel = infer.NUTS(model, max_tree_depth=3, jit_compile=bool(jit), ignore_jit_warnings=True)
    mcmc = infer.MCMC(kernel, num_samples=5, warmup_steps=5, disable_progbar=True)
    mcmc.run()
    recorded([mcmc.get_samples(), mcmc.diagnostics()["noise"]])


def test_a_bayesian_module_and_the_param_store(mode, recorded, tmp_path):
    class Model(PyroModule):
        def __init__(self):
            super().__init__()
            self.linear = PyroModule[torch.nn.Linear](2, 1)
            self.linear.weight = PyroSample(dist.Normal(0.0, 1.0).expand([1, 2]).to_event(2))
            self.noise = PyroParam(torch.tensor(1.0), constraint=constraints.positive)

        def forward(self, x, y=None):
            mean = self.linear(x).squeeze(-1)
            with pyro.plate("data", len(x)):
                pyro.sample("y", dist.Normal(mean, self.noise), obs=y)

    model, store = Model(), pyro.get_param_store()
    guide = autoguide.AutoDiagonalNormal(model)
    recorded([fit(model, guide, *points()), guide.quantiles([0.25, 0.75])])
    store.save(tmp_path / "store.pt")
    store.clear()
    store.set_state(torch.load(tmp_path / "store.pt", weights_only=False))
    recorded(dict(store.items()), "loaded")


def test_a_prior_over_correlations(mode, recorded):
    def model(data):
        factor = pyro.sample("factor", dist.LKJCholesky(3, torch.tensor(2.0)))
        with pyro.plate("data", len(data)):
            pyro.sample("obs", dist.MultivariateNormal(torch.zeros(3), scale_tril=factor), obs=data)

    recorded(fit(model, autoguide.AutoNormal(model), torch.randn(6, 3)))


def test_a_normalizing_flow(mode, recorded):
    flow, data = dist.transforms.spline_coupling(2, count_bins=4), torch.randn(16, 2)
    density = dist.TransformedDistribution(dist.Normal(torch.zeros(2), 1), [flow])
    optimizer, losses = torch.optim.Adam(flow.parameters(), lr=0.01), []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(-density.log_prob(data).mean())
        losses[-1].backward()
        optimizer.step()
        density.clear_cache()
    recorded([losses, density.sample((2,))])
