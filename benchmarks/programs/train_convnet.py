"""Train a small convolutional classifier from a Dataset that augments its images, and keep the best weights."""

import copy
import json
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, random_split


class Patterns(Dataset):
    def __init__(self, count):
        self.labels = torch.randint(10, (count,))
        self.images = (torch.rand(10, 1, 20, 20)[self.labels] * 60 + torch.rand(count, 1, 20, 20) * 195).byte()

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        image = self.images[index].float().div(255)
        if torch.rand(1).item() < 0.5:
            image = image.flip(-1)
        return (image - 0.5) / 0.25, self.labels[index]


def block(inputs, outputs):
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True), nn.MaxPool2d(2))


def run_epoch(loader, training):
    model.train(training)
    total, correct = 0.0, 0
    with torch.set_grad_enabled(training):
        for images, labels in loader:
            images, labels = images.to(device), labels.to(device)
            logits = model(images)
            loss = criterion(logits, labels)
            if training:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                scheduler.step()
                losses.append(loss.item())
            total += loss.item() * images.size(0)
            _, predicted = torch.max(logits, 1)
            correct += predicted.eq(labels).sum().item()
    return total / len(loader.dataset), correct / len(loader.dataset)


torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
train, valid = random_split(Patterns(2500), [2100, 400])
train, valid = DataLoader(train, batch_size=64, shuffle=True), DataLoader(valid, batch_size=128)
model = nn.Sequential(block(1, 16), block(16, 32), nn.Flatten(), nn.Dropout(0.25), nn.Linear(800, 10)).to(device)
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, nesterov=True, weight_decay=5e-4)
scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, epochs=4, steps_per_epoch=len(train))

losses, best = [], -1
start = time.perf_counter()
for epoch in range(4):
    run_epoch(train, True)
    loss, accuracy = run_epoch(valid, False)
    print(f"epoch {epoch} valid loss {loss:.4f} accuracy {accuracy:.3f}")
    if accuracy > best:
        best, weights = accuracy, copy.deepcopy(model.state_dict())
model.load_state_dict(weights)
seconds = time.perf_counter() - start

print("RESULT", json.dumps(losses[:15]))
print("SECONDS", seconds)
