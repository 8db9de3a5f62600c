import pytest

pytest.importorskip("gpytorch")

import gpytorch
import torch
from gpytorch import kernels, likelihoods, priors, settings, variational
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Exact(gpytorch.models.ExactGP):
    def __init__(self, x, y, kernel, likelihood=None, mean=None):
        super().__init__(x, y, likelihood or likelihoods.GaussianLikelihood())
        self.mean, self.kernel = mean or gpytorch.means.ConstantMean(), kernel

    def forward(self, x):
        mean = self.mean(x)
        is_multitask = isinstance(self.kernel, kernels.MultitaskKernel)
        return (MultitaskMultivariateNormal if is_multitask else MultivariateNormal)(mean, self.kernel(x))


def wave(count, dtype=torch.float32):
    x = torch.linspace(0, 1, count, dtype=dtype)
    return x, (6 * x).sin() + 0.2 * torch.randn(count, dtype=dtype)


def train(objective, model, x, y, steps=3):
    optimizer, losses = torch.optim.Adam(objective.parameters(), lr=0.1), []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = -objective(model(x), y).sum()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    objective.eval()
    return losses


def regress(model):
    """The losses of a few steps, and predictions."""
    (x,), y = model.train_inputs, model.train_targets
    losses = train(gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model), model, x, y)
    with torch.no_grad():
        predicted = model.likelihood(model(x[:: len(x) // 3] + 0.01))
        return [losses, predicted.mean, *predicted.confidence_region()]


KERNELS = {
    "rbf": lambda: kernels.ScaleKernel(kernels.RBFKernel()),
    "matern": lambda: kernels.MaternKernel(1.5, lengthscale_prior=priors.GammaPrior(3.0, 6.0)),
    "product": lambda: kernels.PeriodicKernel() * kernels.RQKernel() + kernels.LinearKernel(),
    "spectral": lambda: kernels.SpectralMixtureKernel(2),
    "priors": lambda: kernels.ScaleKernel(
        kernels.RBFKernel(lengthscale_prior=priors.NormalPrior(0.5, 1.0)), outputscale_prior=priors.LogNormalPrior(0, 1)
    ),
    "features": lambda: kernels.RFFKernel(8),
}


@pytest.mark.parametrize("name", KERNELS)
def test_exact_regression(name, mode, recorded):
    recorded(regress(Exact(*wave(30), KERNELS[name]())))


def test_conjugate_gradients_and_lanczos(mode, recorded):
    model = Exact(*wave(120, torch.float64), KERNELS["rbf"]()).double()
    with settings.max_cholesky_size(10), settings.min_preconditioning_size(10), settings.fast_pred_var():
        recorded(regress(model))


def test_multitask_regression(mode, recorded):
    x, y = wave(15)
    kernel, likelihood = kernels.MultitaskKernel(kernels.RBFKernel(), 2), likelihoods.MultitaskGaussianLikelihood(2)
    mean = gpytorch.means.MultitaskMean(gpytorch.means.ConstantMean(), 2)
    recorded(regress(Exact(x, torch.stack([y, -y], -1), kernel, likelihood, mean)), atol=1e-4)


def test_kernel_interpolation(mode, recorded):
    kernel = kernels.ScaleKernel(kernels.GridInterpolationKernel(kernels.RBFKernel(), 16, num_dims=1))
    with settings.fast_pred_var():
        recorded(regress(Exact(*wave(40, torch.float64), kernel).double()))


def test_variational_classification(mode, recorded):
    class Classifier(gpytorch.models.ApproximateGP):
        def __init__(self, inducing):
            distribution = variational.CholeskyVariationalDistribution(len(inducing))
            super().__init__(variational.VariationalStrategy(self, inducing, distribution))
            self.kernel = KERNELS["rbf"]()

        def forward(self, x):
            return MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    x, y = wave(30, torch.float64)
    model, likelihood = Classifier(x[::8]).double(), likelihoods.BernoulliLikelihood().double()
    losses = train(gpytorch.mlls.VariationalELBO(likelihood, model, len(x)), model, x, (y > 0).double())
    recorded([losses, likelihood(model(x[::10])).mean, model(x[::10]).rsample(torch.Size([2]))])
