"""Train a character-level transformer on a text, then let it write.

    rushlight run examples/pytorch/language_model.py [--steps N] [--characters N] [--text FILE]

The default text is the language reference that comes with Python.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch.nn.functional as F
from torch import nn

CONTEXT, WIDTH, HEADS, LAYERS, BATCH = 64, 96, 4, 3, 16


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.query_key_value = nn.Linear(WIDTH, 3 * WIDTH)
        self.projection = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        batch, length, _ = x.shape
        packed = self.query_key_value(self.attention_norm(x)).view(batch, length, 3, HEADS, -1)
        query, key, value = packed.permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.projection(attended.transpose(1, 2).reshape(batch, length, WIDTH))
        return x + self.mlp(x)


class LanguageModel(nn.Module):
    def __init__(self, vocabulary):
        super().__init__()
        self.characters = nn.Embedding(vocabulary, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, vocabulary))

    def forward(self, tokens):
        x = self.characters(tokens) + self.positions(torch.arange(tokens.size(1)))
        return self.head(self.blocks(x))

    @torch.no_grad()
    def generate(self, tokens, count, temperature=0.8, top_k=10):
        for _ in range(count):
            logits = self(tokens[:, -CONTEXT:])[:, -1] / temperature
            logits[logits < logits.topk(top_k).values[:, -1:]] = -torch.inf
            tokens = torch.cat([tokens, torch.multinomial(logits.softmax(dim=-1), 1)], dim=1)
        return tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--characters", type=int, default=300, help="how many to write")
    parser.add_argument("--text", type=Path)
    args = parser.parse_args()
    torch.manual_seed(0)

    text = args.text.read_text(encoding="utf-8") if args.text else "".join(topics.values())
    alphabet = sorted(set(text))
    index_of = {character: index for index, character in enumerate(alphabet)}
    data = torch.tensor([index_of[character] for character in text])

    model = LanguageModel(len(alphabet))
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, betas=(0.9, 0.99))
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps, eta_min=2e-4)

    for step in range(args.steps):
        starts = torch.randint(len(data) - CONTEXT, (BATCH,))
        windows = torch.stack([data[start : start + CONTEXT + 1] for start in starts])
        logits = model(windows[:, :-1])
        loss = F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())
        optimizer.zero_grad(set_to_none=True)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        if step % 50 == 0 or step == args.steps - 1:
            print(f"step {step:4}  loss {loss.item():.4f}")

    model.eval()
    written = model.generate(data[None, :1], args.characters)
    print("".join(alphabet[index] for index in written[0].tolist()))


if __name__ == "__main__":
    main()
