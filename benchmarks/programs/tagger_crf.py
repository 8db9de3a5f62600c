"""Tag sentences with a GRU and a conditional random field, whose recursions are Python loops."""

import json
import random
import time

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

WORDS, TAGS = 1000, 7


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, 32, padding_idx=0)
        self.gru = nn.GRU(32, 48, bidirectional=True)
        self.emit = nn.Linear(96, TAGS)
        self.transitions = nn.Parameter(0.1 * torch.randn(TAGS, TAGS))

    def emissions(self, words):
        return self.emit(self.gru(self.embed(words))[0])

    def loss(self, words, tags):
        scores, mask = self.emissions(words), words != 0
        gold = (scores.gather(2, tags.unsqueeze(2)).squeeze(2) * mask).sum(0)
        gold = gold + (self.transitions[tags[:-1], tags[1:]] * mask[1:]).sum(0)
        alpha = scores[0]
        for t in range(1, len(words)):
            ahead = torch.logsumexp(alpha.unsqueeze(2) + self.transitions + scores[t].unsqueeze(1), dim=1)
            alpha = torch.where(mask[t].unsqueeze(1), ahead, alpha)
        return (torch.logsumexp(alpha, dim=1) - gold).mean()

    @torch.no_grad()
    def decode(self, sentence):
        scores = self.emissions(sentence.unsqueeze(1)).squeeze(1)
        best, pointers = scores[0], []
        for score in scores[1:]:
            best, previous = (best.unsqueeze(1) + self.transitions).max(dim=0)
            best = best + score
            pointers.append(previous)
        path = [best.argmax().item()]
        for previous in reversed(pointers):
            path.append(previous[path[-1]].item())
        return path[::-1]


def make_sentence(rng):
    words, tags = [], [0]
    for _ in range(rng.randint(5, 24)):
        tags.append((tags[-1] + rng.choice([0, 1, 1, 2])) % TAGS)
        words.append(1 + tags[-1] * 100 + rng.randrange(250))
    return torch.tensor(words), torch.tensor(tags[1:])


torch.manual_seed(0)
rng = random.Random(0)
train, valid = ([make_sentence(rng) for _ in range(count)] for count in (640, 60))
model = Tagger()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-4)

losses = []
start = time.perf_counter()
for epoch in range(3):
    rng.shuffle(train)
    for first in range(0, len(train), 12):
        words, tags = map(pad_sequence, zip(*train[first : first + 12], strict=True))
        model.zero_grad()
        loss = model.loss(words, tags)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    hits = [(torch.tensor(model.decode(words)) == tags).float().mean().item() for words, tags in valid]
    print(f"epoch {epoch} accuracy {sum(hits) / len(hits):.3f}")
seconds = time.perf_counter() - start

print("RESULT", json.dumps(losses[:20]))
print("SECONDS", seconds)
