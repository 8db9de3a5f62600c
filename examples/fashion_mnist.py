"""Classify Fashion-MNIST with a small convolutional network, to over 90% test accuracy.

    sudo apt install dataset-fashion-mnist
    rushlight run examples/fashion_mnist.py [--epochs N] [--data FOLDER]

The folder holds the dataset's four gzipped files. They are read here directly, so PyTorch needs no torchvision.
"""

import argparse
import gzip
import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def read_idx(path):
    if not path.exists():
        sys.exit(f"{path} is missing: install Debian's dataset-fashion-mnist, or name a folder with --data")
    raw = gzip.decompress(path.read_bytes())
    dimensions = raw[3]
    shape = np.frombuffer(raw, ">i4", dimensions, offset=4)
    return torch.tensor(np.frombuffer(raw, np.uint8, offset=4 + 4 * dimensions).reshape(shape))


def load(folder, split):
    images = read_idx(folder / f"{split}-images-idx3-ubyte.gz").unsqueeze(1).float()
    labels = read_idx(folder / f"{split}-labels-idx1-ubyte.gz").long()
    return TensorDataset((images / 255 - 0.286) / 0.353, labels)


def block(channels_in, channels_out):
    convolution = nn.Conv2d(channels_in, channels_out, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels_out), nn.ReLU(inplace=True), nn.MaxPool2d(2))


def evaluate(model, loader):
    model.eval()
    loss, correct = 0.0, 0
    with torch.no_grad():
        for images, labels in loader:
            logits = model(images)
            loss += F.cross_entropy(logits, labels, reduction="sum").item()
            correct += (logits.argmax(dim=1) == labels).sum().item()
    return loss / len(loader.dataset), correct / len(loader.dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    args = parser.parse_args()
    torch.manual_seed(0)

    train_loader = DataLoader(load(args.data, "train"), batch_size=64, shuffle=True)
    test_loader = DataLoader(load(args.data, "t10k"), batch_size=250)
    model = nn.Sequential(
        block(1, 16), block(16, 32), nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=args.epochs * len(train_loader))

    losses = []
    for epoch in range(1, args.epochs + 1):
        model.train()
        for batch, (images, labels) in enumerate(train_loader):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            scheduler.step()
            losses.append(loss.item())
            if batch % 200 == 0:
                print(f"epoch {epoch}  batch {batch:3}  loss {np.mean(losses[-200:]):.4f}")
        test_loss, accuracy = evaluate(model, test_loader)
        print(f"epoch {epoch}  test loss {test_loss:.4f}  accuracy {accuracy:.2%}")


if __name__ == "__main__":
    main()
