"""Classify the nodes of one graph with graph attention, dropping some edges at random in each epoch."""

import json
import time

import torch
from torch import nn
from torch.nn import functional as F

NODES, FEATURES, CLASSES = 1200, 64, 6


class Attention(nn.Module):
    def __init__(self, inputs, outputs, heads):
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(inputs, heads * outputs, bias=False)
        self.left = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, outputs)))
        self.right = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, outputs)))

    def forward(self, x, source, target):
        x = self.project(x).view(len(x), self.heads, -1)
        scores = F.leaky_relu((x * self.left).sum(-1)[source] + (x * self.right).sum(-1)[target], 0.2)
        index = target.unsqueeze(1).expand_as(scores)
        peaks = scores.new_zeros(len(x), self.heads).scatter_reduce(0, index, scores.detach(), "amax")
        weights = (scores - peaks[target]).exp()
        weights = weights / (torch.zeros_like(peaks).scatter_add_(0, index, weights)[target] + 1e-16)
        messages = x.index_select(0, source) * weights.unsqueeze(-1)
        return torch.zeros_like(x).index_add(0, target, messages).flatten(1)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Attention(FEATURES, 8, 4), Attention(32, CLASSES, 1)

    def forward(self, x, edges):
        loops = torch.arange(len(x))
        source, target = torch.cat([edges[0], loops]), torch.cat([edges[1], loops])
        x = F.dropout(F.elu(self.first(x, source, target)), 0.3, self.training)
        return F.log_softmax(self.second(x, source, target), dim=1)


torch.manual_seed(0)
labels = torch.randint(CLASSES, (NODES,))
features = torch.randn(NODES, FEATURES) + 0.3 * torch.randn(CLASSES, FEATURES)[labels]
pairs = torch.randint(NODES, (2, 12 * NODES))
edges = pairs[:, (labels[pairs[0]] == labels[pairs[1]]) | (torch.rand(pairs.size(1)) < 0.05)]
edges = torch.cat([edges, edges.flip(0)], dim=1)
known = torch.rand(NODES) < 0.3
model = Network()
optimizer = torch.optim.Adam(model.parameters(), lr=5e-3, weight_decay=5e-4)

losses, best = [], 0
start = time.perf_counter()
for _ in range(220):
    model.train()
    optimizer.zero_grad()
    kept = edges[:, torch.rand(edges.size(1)) > 0.2]
    loss = F.nll_loss(model(features, kept)[known], labels[known])
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
    model.eval()
    with torch.no_grad():
        predicted = model(features, edges).argmax(dim=1)
    best = max(best, int((predicted[~known] == labels[~known]).sum()) / int((~known).sum()))
seconds = time.perf_counter() - start

print(f"best accuracy {best:.3f}")
print("RESULT", json.dumps(losses[:20]))
print("SECONDS", seconds)
