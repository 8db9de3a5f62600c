"""Train a variational autoencoder from a TensorDataset, with a running average of its weights for validation."""

import copy
import json
import time

import torch
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

PIXELS, HIDDEN, LATENT = 196, 128, 12


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(PIXELS, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, 2 * LATENT))
        self.decoder = nn.Sequential(nn.Linear(LATENT, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, PIXELS))

    def forward(self, x):
        mean, spread = self.encoder(x).chunk(2, dim=-1)
        posterior = Normal(mean, F.softplus(spread) + 1e-4)
        error = F.binary_cross_entropy_with_logits(self.decoder(posterior.rsample()), x, reduction="sum")
        return (error + kl_divergence(posterior, Normal(0.0, 1.0)).sum()) / len(x)


torch.manual_seed(0)
pixels = torch.bernoulli(torch.sigmoid(torch.randn(6000, 6) @ torch.randn(6, PIXELS)))
train = DataLoader(TensorDataset(pixels[:5000]), batch_size=64, shuffle=True)
valid = DataLoader(TensorDataset(pixels[5000:]), batch_size=256)
model = Autoencoder()
average = copy.deepcopy(model).requires_grad_(False).eval()
optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1)

result = []
start = time.perf_counter()
for epoch in range(11):
    running = 0.0
    for (x,) in train:
        optimizer.zero_grad(set_to_none=True)
        loss = model(x)
        loss.backward()
        optimizer.step()
        running += loss.detach()
        with torch.no_grad():
            for slow, fast in zip(average.parameters(), model.parameters(), strict=True):
                slow.mul_(0.95).add_(fast, alpha=0.05)
    with torch.inference_mode():
        valid_loss = torch.stack([average(x) for (x,) in valid]).mean().item()
    scheduler.step(valid_loss)
    result += [float(running) / len(train), valid_loss]
    print(f"epoch {epoch} train loss {result[-2]:.2f} valid loss {valid_loss:.2f}")
seconds = time.perf_counter() - start

print("RESULT", json.dumps(result))
print("SECONDS", seconds)
