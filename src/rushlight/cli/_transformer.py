"""A decoder-only transformer that predicts each character of a text from those before it."""

from __future__ import annotations

import rushlight
from rushlight import Tensor, nn
from rushlight.nn import functional as F


class SelfAttention(nn.Module):
    """Lets each position gather from itself and from earlier positions, in several heads at once."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project_in = nn.Linear(width, 3 * width)
        self.project_out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        # Each of the three is (batch, heads, length, width / heads).
        query, key, value = self.project_in(x).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        gathered = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.project_out(gathered.transpose(1, 2).reshape(batch, length, width))


class Block(nn.Module):
    """Attention between positions, then a small network at each. Both add to their input."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), SelfAttention(width, heads))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attend(x)
        return x + self.feed_forward(x)


class Transformer(nn.Module):
    """Maps tokens of shape (batch, length) to scores for the token after each, of shape (batch, length, vocabulary)."""

    def __init__(self, vocabulary: int, context: int, width: int = 128, heads: int = 4, depth: int = 4) -> None:
        super().__init__()
        self.token_embedding = nn.Embedding(vocabulary, width)
        self.position_embedding = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*[Block(width, heads) for _ in range(depth)])
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary))
        for embedding in (self.token_embedding, self.position_embedding):
            nn.init.normal_(embedding.weight, std=0.1)  # the default of 1 would drown what the blocks add

    def forward(self, tokens: Tensor) -> Tensor:
        positions = rushlight.arange(tokens.shape[1])
        return self.head(self.blocks(self.token_embedding(tokens) + self.position_embedding(positions)))
