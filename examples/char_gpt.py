"""Trains a small GPT on the characters of a text file, then samples from it."""

import argparse
import math
import sys
import time
from pathlib import Path

from tqdm import tqdm

import oneflow as flow
from oneflow import Tensor, nn
from oneflow.nn import functional as F

DEBIAN_TEXT = Path("/usr/share/common-licenses/GPL-3")
CONTEXT, WIDTH, HEADS, LAYERS, BATCH = 64, 96, 4, 3, 16
PEAK_RATE = 0.004
# The last tenth is held out, and must fill one window and the character after it.
SHORTEST_TEXT = 10 * (CONTEXT + 1)


class TextError(Exception):
    """The text cannot be trained on."""


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TextError(f"cannot read {path}: {error.strerror}. Name a file with --text.") from None
    except UnicodeDecodeError as error:
        raise TextError(f"{path} is not UTF-8 text: {error.reason}") from None
    if not text:
        raise TextError(f"{path} is empty")
    if len(text) < SHORTEST_TEXT:
        raise TextError(f"{path} is too short: {len(text)} characters, of {SHORTEST_TEXT} needed")
    return text


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(0.1))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Linear(4 * WIDTH, WIDTH),
            nn.Dropout(0.1),
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.project(x).unflatten(2, (3 * HEADS, -1)).transpose(1, 2)
        query, key, value = heads.chunk(3, dim=1)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return flow.add(x, self.feed_forward(x))


class GPT(nn.Module):
    def __init__(self, symbols: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(symbols, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        for table in (self.characters, self.positions):
            nn.init.normal_(table.weight, std=0.1)
        blocks = (Block() for _ in range(LAYERS))
        self.body = nn.Sequential(*blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, symbols))

    def forward(self, tokens: Tensor) -> Tensor:
        """For each position, the logits of the next character."""
        x = self.characters(tokens) + self.positions(flow.arange(tokens.size(1)))
        logits: Tensor = self.body(x)
        return logits


def loss_at(model: GPT, tokens: Tensor, starts: Tensor) -> Tensor:
    windows = tokens[starts[:, None] + flow.arange(CONTEXT + 1)]
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


@flow.no_grad()
def evaluate(model: GPT, tokens: Tensor) -> float:
    """The mean loss over the first 64 windows."""
    model.eval()
    return float(loss_at(model, tokens, flow.arange(0, len(tokens) - CONTEXT, CONTEXT)[:64]))


def rate_factor(step: int, steps: int) -> float:
    """Rises to 1 over the first tenth of training, then falls to 0."""
    progress = (step + 0.5) / steps
    return min(progress / 0.1, (1 - progress) / 0.9)


def train(model: GPT, seen: Tensor, held_out: Tensor, steps: int) -> None:
    optimizer = flow.optim.AdamW(model.parameters(), lr=PEAK_RATE, weight_decay=0.1)
    scheduler = flow.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, steps))
    start = time.perf_counter()
    for step in tqdm(range(steps), leave=False, disable=None):
        model.train()
        optimizer.zero_grad()
        loss_at(model, seen, flow.randint(len(seen) - CONTEXT, (BATCH,))).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        if (step + 1) % math.ceil(steps / 5) == 0 or step + 1 == steps:
            tqdm.write(
                f"step {step + 1}/{steps}: loss {evaluate(model, seen):.3f}, held-out loss "
                f"{evaluate(model, held_out):.3f}, {time.perf_counter() - start:.0f} s"
            )


@flow.no_grad()
def sample(model: GPT, prompt: list[int], length: int, temperature: float) -> list[int]:
    model.eval()
    tokens = list(prompt)
    for _ in range(length):
        logits = model(flow.tensor([tokens[-CONTEXT:]]))[0, -1]
        # With Gumbel noise added, the largest logit is a draw from their softmax.
        noise = -flow.rand_like(logits).clamp(min=1e-20).log().neg().log()
        tokens.append(int((logits + temperature * noise).argmax()))
    return tokens


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--text", type=Path, default=DEBIAN_TEXT, help="a UTF-8 file to learn from")
    add("--steps", type=int, default=1500, help="optimizer steps")
    add("--prompt", help="how the sample starts; None takes a piece from the middle of the text")
    add("--length", type=int, default=500, help="characters to sample")
    add("--temperature", type=float, default=0.7, help="lower is more conservative")
    add("--seed", type=int, default=0, help="seeds the weights, the batches and the sample")
    args = parser.parse_args()
    for name in ("steps", "length", "temperature"):
        if not 0 < getattr(args, name) < math.inf:
            parser.error(f"--{name} must be positive, got {getattr(args, name)}")
    if not 0 <= args.seed < 2**63:
        parser.error(f"--seed must be from 0 to 2**63 - 1, got {args.seed}")
    return args


def main() -> None:
    args = parse_arguments()
    try:
        text = read_text(args.text)
    except TextError as error:
        sys.exit(f"error: {error}")
    alphabet = sorted(set(text))
    codes = {character: code for code, character in enumerate(alphabet)}
    cut = len(text) - len(text) // 10
    prompt = args.prompt or text[cut // 2 : cut // 2 + 16]
    if unknown := sorted(set(prompt) - set(alphabet)):
        sys.exit(f"error: the prompt has characters that {args.text} lacks: {unknown}")

    flow.manual_seed(args.seed)
    tokens = flow.tensor([codes[character] for character in text])
    model = GPT(len(alphabet))
    train(model, tokens[:cut], tokens[cut:], args.steps)
    written = sample(model, [codes[c] for c in prompt], args.length, args.temperature)
    print("\n" + "".join(alphabet[code] for code in written))


if __name__ == "__main__":
    main()
