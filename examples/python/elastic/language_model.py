"""A small transformer that predicts the next byte of a text."""

from __future__ import annotations

from pydoc_data.topics import topics

import torch
from torch import Tensor, nn
from torch.nn import functional

HEAD_WIDTH = 16


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, states: Tensor) -> Tensor:
        normed = self.attention_norm(states)
        query, key, value = (
            project(normed).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        states = states + self.merge(attended.transpose(1, 2).flatten(2))
        result: Tensor = states + self.down(functional.gelu(self.up(self.mlp_norm(states))))
        return result


class Embedding(nn.Module):
    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(256, width), nn.Embedding(context, width)

    def forward(self, text: Tensor) -> Tensor:
        states: Tensor = self.tokens(text) + self.positions(torch.arange(text.shape[1], device=text.device))
        return states


def make_model(width: int, blocks: int, context: int) -> nn.Sequential:
    """Every call gives the same weights."""
    torch.manual_seed(0)
    layers = [Block(width) for _ in range(blocks)]
    return nn.Sequential(Embedding(width, context), *layers, nn.LayerNorm(width), nn.Linear(width, 256))


def loss_of(predictions: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(predictions.flatten(0, 1), targets.flatten())


class Text:
    """The language reference that comes with Python, as bytes."""

    def __init__(self, context: int, device: torch.device | str) -> None:
        data = bytearray("".join(topics.values()).encode())
        self._windows = torch.frombuffer(data, dtype=torch.uint8).to(device).unfold(0, context + 1, 1)

    def batch(self, rows: int, seed: int) -> tuple[Tensor, Tensor]:
        """Returns passages, and the same passages one byte later."""
        starts = torch.randint(len(self._windows), (rows,), generator=torch.Generator().manual_seed(seed))
        passages = self._windows[starts].long()
        return passages[:, :-1].contiguous(), passages[:, 1:].contiguous()
