"""Regress a property of small graphs by message passing, in batches of different node and edge counts."""

import json
import random
import time

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

KINDS, WIDTH = 12, 48


def make_graph(rng):
    count = rng.randint(6, 30)
    bonds = [(node, rng.randrange(node)) for node in range(1, count)]
    bonds += [tuple(rng.sample(range(count), 2)) for _ in range(count // 4)]
    atoms = [rng.randrange(KINDS) for _ in range(count)]
    target = sum(atoms[one] % 3 == atoms[other] % 3 for one, other in bonds) / 5
    edges = torch.tensor(bonds).t()
    return torch.tensor(atoms), torch.cat([edges, edges.flip(0)], dim=1), target


def collate(graphs):
    atoms, edges, owners, offset = [], [], [], 0
    for number, (nodes, links, _) in enumerate(graphs):
        atoms.append(nodes)
        edges.append(links + offset)
        owners.append(torch.full((len(nodes),), number))
        offset += len(nodes)
    return torch.cat(atoms), torch.cat(edges, dim=1), torch.cat(owners), torch.tensor([each[2] for each in graphs])


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.message = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.SiLU())
        self.update = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.SiLU())

    def forward(self, x, edges):
        source, target = edges
        messages = self.message(torch.cat([x[source], x[target]], dim=1))
        return x + self.update(torch.zeros_like(x).index_add_(0, target, messages))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(KINDS, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(3))
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, atoms, edges, owners):
        x = self.embed(atoms)
        for layer in self.layers:
            x = layer(x, edges)
        pooled = x.new_zeros(int(owners.max()) + 1, WIDTH).scatter_add(0, owners[:, None].expand_as(x), x)
        return self.head(pooled / 10).squeeze(1)


torch.manual_seed(0)
rng = random.Random(0)
train = DataLoader([make_graph(rng) for _ in range(1000)], batch_size=24, shuffle=True, collate_fn=collate)
valid = DataLoader([make_graph(rng) for _ in range(200)], batch_size=64, collate_fn=collate)
model = Network()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

losses = []
start = time.perf_counter()
for epoch in range(8):
    model.train()
    for *graphs, targets in train:
        optimizer.zero_grad()
        loss = F.mse_loss(model(*graphs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    model.eval()
    with torch.no_grad():
        error = sum((model(*graphs) - targets).abs().sum().item() for *graphs, targets in valid)
    print(f"epoch {epoch} mean error {error / len(valid.dataset):.3f}")
seconds = time.perf_counter() - start

print("RESULT", json.dumps(losses[:20]))
print("SECONDS", seconds)
