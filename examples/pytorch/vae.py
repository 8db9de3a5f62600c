"""Train a convolutional variational autoencoder on pictures of rings, then draw a new one.

rushlight run examples/pytorch/vae.py [--epochs N] [--pictures N]
"""

import argparse

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

SIDE, LATENT = 32, 6


class Rings(Dataset):
    """Each picture is a soft ring, with its own centre and radius."""

    def __init__(self, count):
        rows, columns = torch.meshgrid(torch.linspace(-1, 1, SIDE), torch.linspace(-1, 1, SIDE), indexing="ij")
        x, y, size = torch.rand(3, count, 1, 1, 1)
        distance = torch.hypot(columns - (x - 0.5) * 0.8, rows - (y - 0.5) * 0.8)
        self.pictures = torch.exp(-((distance - 0.25 - 0.35 * size) ** 2) / 0.02)

    def __len__(self):
        return len(self.pictures)

    def __getitem__(self, index):
        return self.pictures[index]


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 16, 4, stride=2, padding=1),
            nn.SiLU(),
            nn.Conv2d(16, 32, 4, stride=2, padding=1),
            nn.SiLU(),
            nn.Flatten(),
            nn.Linear(32 * 8 * 8, 2 * LATENT),
        )
        self.decoder = nn.Sequential(
            nn.Linear(LATENT, 128),
            nn.SiLU(),
            nn.Linear(128, 32 * 8 * 8),
            nn.SiLU(),
            nn.Unflatten(1, (32, 8, 8)),
            nn.ConvTranspose2d(32, 16, 4, stride=2, padding=1),
            nn.SiLU(),
            nn.ConvTranspose2d(16, 1, 4, stride=2, padding=1),
        )

    def forward(self, pictures):
        mean, log_variance = self.encoder(pictures).chunk(2, dim=1)
        code = mean + torch.randn_like(mean) * torch.exp(0.5 * log_variance)
        return self.decoder(code), mean, log_variance


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--pictures", type=int, default=8000)
    args = parser.parse_args()
    torch.manual_seed(0)

    loader = DataLoader(Rings(args.pictures), batch_size=64, shuffle=True)
    model = Autoencoder()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    for epoch in range(1, args.epochs + 1):
        total = 0.0
        for pictures in loader:
            optimizer.zero_grad()
            logits, mean, log_variance = model(pictures)
            reconstruction = F.binary_cross_entropy_with_logits(logits, pictures, reduction="sum")
            divergence = 0.5 * torch.sum(mean.pow(2) + log_variance.exp() - log_variance - 1)
            loss = reconstruction + divergence
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch:2}  loss {total / args.pictures:.3f}")

    with torch.no_grad():
        picture = model.decoder(torch.randn(1, LATENT)).sigmoid()[0, 0]
    for row in picture[::2].tolist():
        print("".join(" .:*#"[round(4 * shade)] for shade in row))


if __name__ == "__main__":
    main()
