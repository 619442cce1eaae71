"""A GPT and an LSTM, for any framework with PyTorch's API."""

from types import ModuleType
from typing import Any


def gpt(
    framework: ModuleType, symbols: int, context: int, width: int, heads: int, layers: int
) -> Any:
    """Maps [batch, length] tokens to [batch, length, symbols] logits."""
    nn = framework.nn
    base: Any = nn.Module

    class Block(base):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.attention_norm = nn.LayerNorm(width)
            self.project = nn.Linear(width, 3 * width)
            self.merge = nn.Linear(width, width)
            self.feed_forward = nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.GELU(),
                nn.Linear(4 * width, width),
            )

        def forward(self, x: Any) -> Any:
            batch, length, _ = x.shape
            query, key, value = (
                part.view(batch, length, heads, -1).transpose(1, 2)
                for part in self.project(self.attention_norm(x)).chunk(3, dim=2)
            )
            attended = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + self.merge(attended.transpose(1, 2).reshape(batch, length, width))
            return x + self.feed_forward(x)

    class GPT(base):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.tokens = nn.Embedding(symbols, width)
            self.positions = nn.Embedding(context, width)
            self.blocks = nn.Sequential(*(Block() for _ in range(layers)))
            self.norm = nn.LayerNorm(width)
            self.head = nn.Linear(width, symbols, bias=False)

        def forward(self, tokens: Any) -> Any:
            x = self.tokens(tokens) + self.positions(framework.arange(tokens.size(1)))
            return self.head(self.norm(self.blocks(x)))

    return GPT()


def lstm(framework: ModuleType, width: int) -> Any:
    """Maps [steps, batch, width] inputs to the hidden states, with a Python loop over the steps."""
    nn = framework.nn
    base: Any = nn.Module

    class LSTM(base):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.from_input = nn.Linear(width, 4 * width)
            self.from_hidden = nn.Linear(width, 4 * width)

        def forward(self, inputs: Any) -> Any:
            hidden = cell = framework.zeros_like(inputs[0])
            outputs = []
            for x in inputs:
                gates = self.from_input(x) + self.from_hidden(hidden)
                admit, keep, candidate, emit = gates.chunk(4, dim=1)
                cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
                hidden = emit.sigmoid() * cell.tanh()
                outputs.append(hidden)
            return framework.stack(outputs)

    return LSTM()
