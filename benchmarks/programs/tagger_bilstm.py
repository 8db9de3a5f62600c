"""Tag sentences with a bidirectional LSTM over packed batches of words and their characters."""

import json
import random
import time

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

WORDS, LETTERS, TAGS = 2000, 30, 9


def make_sentence(rng):
    words = [rng.randrange(1, WORDS) for _ in range(rng.randint(4, 30))]
    letters = [[1 + (word * place) % (LETTERS - 1) for place in range(1, 7)] for word in words]
    tags = [(word + before % 2) % TAGS for before, word in zip([0, *words], words, strict=False)]
    return torch.tensor(words), torch.tensor(letters), torch.tensor(tags)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(WORDS, 48, padding_idx=0)
        self.letters = nn.Embedding(LETTERS, 16, padding_idx=0)
        self.lstm = nn.LSTM(64, 64, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(0.2)
        self.out = nn.Linear(128, TAGS)

    def forward(self, words, letters, lengths):
        x = torch.cat([self.words(words), self.letters(letters).max(dim=2).values], dim=-1)
        packed = pack_padded_sequence(self.dropout(x), lengths, batch_first=True, enforce_sorted=False)
        hidden, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        return self.out(hidden)


def batches(data, size):
    for start in range(0, len(data), size):
        words, letters, tags = zip(*data[start : start + size], strict=True)
        lengths = [len(sentence) for sentence in words]
        yield pad_sequence(words, True), pad_sequence(letters, True), pad_sequence(tags, True, -100), lengths


torch.manual_seed(0)
rng = random.Random(0)
train, valid = ([make_sentence(rng) for _ in range(count)] for count in (960, 200))
model = Tagger()
optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
criterion = nn.CrossEntropyLoss()

losses = []
start = time.perf_counter()
for epoch in range(3):
    model.train()
    rng.shuffle(train)
    for words, letters, tags, lengths in batches(train, 16):
        optimizer.zero_grad()
        loss = criterion(model(words, letters, lengths).view(-1, TAGS), tags.view(-1))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        losses.append(loss.item())
    model.eval()
    correct = total = 0
    with torch.no_grad():
        for words, letters, tags, lengths in batches(valid, 50):
            real = tags != -100
            correct += (model(words, letters, lengths).argmax(-1)[real] == tags[real]).sum().item()
            total += real.sum().item()
    print(f"epoch {epoch} accuracy {correct / total:.3f}")
seconds = time.perf_counter() - start

print("RESULT", json.dumps(losses[:20]))
print("SECONDS", seconds)
