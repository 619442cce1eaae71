"""Trains a small GPT on the characters of a text file, then samples from it.

Under `python -m oneflow.distributed.launch`, --parallel spreads the training over the ranks.
"""

import argparse
import copy
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm import tqdm

import oneflow as flow
from oneflow import Tensor, nn
from oneflow.nn import functional as F
from oneflow.sbp import broadcast, split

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
        heads = self.project(x).unflatten(2, (HEADS, -1)).transpose(1, 2)
        query, key, value = heads.chunk(3, dim=-1)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return flow.add(x, self.feed_forward(x))


class Embed(nn.Module):
    def __init__(self, symbols: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(symbols, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        for table in (self.characters, self.positions):
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, tokens: Tensor) -> Tensor:
        positions = flow.arange(tokens.size(1), device=tokens.device)
        return flow.add(self.characters(tokens), self.positions(positions))


class GPT(nn.Sequential):
    """For each position, the logits of the next character."""

    def __init__(self, symbols: int) -> None:
        embed, blocks = Embed(symbols), [Block() for _ in range(LAYERS)]
        head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, symbols))
        super().__init__(embed, *blocks, head)


def windows_at(tokens: Tensor, starts: Tensor) -> Tensor:
    return tokens[starts[:, None] + flow.arange(CONTEXT + 1)]


def loss_on(model: Callable[[Tensor], Tensor], windows: Tensor) -> Tensor:
    logits = model(windows[:, :-1])
    return F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten().to(logits.device))


@flow.no_grad()
def evaluate(model: GPT, tokens: Tensor) -> float:
    """The mean loss over the first 64 windows."""
    model.eval()
    starts = flow.arange(0, len(tokens) - CONTEXT, CONTEXT)[:64]
    return float(loss_on(model, windows_at(tokens, starts)))


def rate_factor(step: int, steps: int) -> float:
    """Rises to 1 over the first tenth of training, then falls to 0."""
    progress = (step + 0.5) / steps
    return min(progress / 0.1, (1 - progress) / 0.9)


def spread(model: GPT, parallel: str) -> None:
    """Says where the parameters lie. The model's code stays as it is."""
    ranks = flow.env.get_world_size()
    for index, part in enumerate(model):
        stage = flow.placement("cpu", [index * ranks // len(model)])
        part.to_global(stage if parallel == "pipeline" else flow.placement.all("cpu"), broadcast)
        if parallel == "tensor" and isinstance(part, Block):
            # Each rank has some heads and some hidden features, whose outputs the ranks sum.
            for wide in (part.project[1], part.feed_forward[1]):
                wide.to_global(sbp=split(0))
            for narrow in (part.merge[0], part.feed_forward[3]):
                narrow.weight.data = narrow.weight.to_global(sbp=split(1))


class TrainingGraph(nn.Graph):
    def __init__(self, model: GPT, optimizer: Any, scheduler: Any, args: argparse.Namespace):
        super().__init__()
        self.model = model
        self.add_optimizer(optimizer, lr_sch=scheduler)
        self.config.set_gradient_accumulation_steps(args.micro_batches)
        self.config.enable_zero(args.zero is not None, stage=args.zero or 1)
        self.config.enable_auto_parallel(args.parallel == "auto")
        for index, part in enumerate(self.model):
            settings: Any = part.to(nn.graph.GraphModule)
            settings.set_stage(index, next(part.parameters()).placement)
            settings.activation_checkpointing = args.checkpoint

    def build(self, windows: Tensor) -> Tensor:
        loss = loss_on(self.model, windows)
        loss.backward()
        return loss


def make_step(model: GPT, args: argparse.Namespace) -> Callable[[Tensor], object]:
    """A function that learns from one batch: eagerly, unless a flag calls for a graph."""
    group = {"params": model.parameters(), "clip_grad_max_norm": 1.0, "clip_grad_norm_type": 2}
    optimizer = flow.optim.AdamW([group], lr=PEAK_RATE, weight_decay=0.1)
    scheduler = flow.optim.lr_scheduler.LambdaLR(optimizer, lambda i: rate_factor(i, args.steps))

    def eager_step(windows: Tensor) -> None:
        optimizer.zero_grad()
        loss_on(model, windows).backward()
        optimizer.clip_grad()
        optimizer.step()
        scheduler.step()

    if not (args.parallel or args.micro_batches > 1 or args.checkpoint):
        return eager_step
    graph = TrainingGraph(model, optimizer, scheduler, args)
    if not args.parallel:
        return graph
    # Every rank has drawn the same batch, and keeps its share.
    sbp = split(0) if args.parallel in ("data", "auto") else broadcast
    return lambda windows: graph(flow.tensor(windows, placement=flow.placement.all("cpu"), sbp=sbp))


def train(model: GPT, seen: Tensor, held_out: Tensor, args: argparse.Namespace) -> None:
    learner = copy.deepcopy(model)
    if args.parallel:
        spread(learner, args.parallel)
    learn, steps, speaks = make_step(learner, args), args.steps, flow.env.get_rank() == 0
    start = time.perf_counter()
    for step in tqdm(range(steps), leave=False, disable=None if speaks else True):
        learn(windows_at(seen, flow.randint(len(seen) - CONTEXT, (BATCH,))))
        if (step + 1) % math.ceil(steps / 5) == 0 or step + 1 == steps:
            weights: Any = {name: value.numpy() for name, value in learner.state_dict().items()}
            model.load_state_dict(weights)
            if speaks:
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
    kinds = ("data", "tensor", "pipeline", "auto")
    add("--parallel", choices=kinds, help="how the ranks share the work")
    add("--zero", type=int, choices=(1, 2, 3), help="the ZeRO stage; data-parallel by default")
    add("--micro-batches", type=int, default=1, help="parts that each batch is cut into")
    add("--checkpoint", action="store_true", help="compute activations again for backward")
    args = parser.parse_args()
    args.parallel = args.parallel or (args.zero and "data")
    if args.micro_batches < 1 or BATCH % args.micro_batches:
        parser.error(f"--micro-batches must divide {BATCH}, got {args.micro_batches}")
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
    train(model, tokens[:cut], tokens[cut:], args)
    if flow.env.get_rank() == 0:
        written = sample(model, [codes[c] for c in prompt], args.length, args.temperature)
        print("\n" + "".join(alphabet[code] for code in written))


if __name__ == "__main__":
    main()
