"""Train a small Fashion-MNIST classifier, and export it for predict.c to link with.

    sudo apt install dataset-fashion-mnist
    python examples/deploy/train_and_export.py build/deploy

It writes a net.o and a net.h for each target in a folder of its own, the test images as raw pixels in images.bin, and
its own predictions for them in expected.txt. docs/deployment.md has the commands that compare those with C's.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

import rushlight as torch
from rushlight import nn


def read_idx(path):
    raw = gzip.decompress(path.read_bytes())
    dimensions = raw[3]
    shape = np.frombuffer(raw, ">i4", dimensions, offset=4)
    return torch.tensor(np.frombuffer(raw, np.uint8, offset=4 + 4 * dimensions).reshape(shape))


def block(channels_in, channels_out):
    convolution = nn.Conv2d(channels_in, channels_out, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels_out), nn.ReLU(), nn.MaxPool2d(2))


class Classifier(nn.Module):
    """Takes raw pixels, so that the C program has nothing to prepare."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(block(1, 16), block(16, 32), nn.Flatten())
        self.head = nn.Sequential(nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10))

    def forward(self, pixels):
        return self.head(self.features((pixels.unsqueeze(1) / 255 - 0.286) / 0.353))


def train(model, images, labels, steps):
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3)

    @torch.compile
    def step(pixels, classes):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pixels), classes).backward()
        optimizer.step()

    for rows in torch.randint(len(images), (steps, 64)):
        step(images[rows], labels[rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    args = parser.parse_args()
    if not args.data.is_dir():
        parser.error(f"{args.data} is missing: install Debian's dataset-fashion-mnist, or name a folder with --data")
    torch.manual_seed(0)

    def load(split):
        images, labels = (read_idx(args.data / f"{split}-{part}-ubyte.gz") for part in ("images-idx3", "labels-idx1"))
        return images, labels.long()

    model = Classifier()
    images, labels = load("train")
    train(model, images, labels, args.steps)
    images, labels = load("t10k")
    model.eval()
    with torch.no_grad():
        predictions = torch.cat([model(batch).argmax(1) for batch in images.split(250)])
    print(f"test accuracy {(predictions == labels).float().mean():.2%}")

    for target in ("x86-64", "aarch64"):
        (args.folder / target).mkdir(parents=True, exist_ok=True)
        torch.export_native(model, images[:1], args.folder / target / "net", target=target)
    images.numpy().tofile(args.folder / "images.bin")
    np.savetxt(args.folder / "expected.txt", predictions.numpy(), "%d")


if __name__ == "__main__":
    main()
