"""Fine-tunes DistilBERT to classify sentences. This is plain PyTorch code; run it on OneFlow with

    python -m oneflow.mock_torch run examples/finetune_distilbert.py

Each text file is a class, and each of its lines an example.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.utils.data import DataLoader, random_split

DEBIAN_TEXTS = [
    Path("/usr/share/common-licenses", name) for name in ("GPL-3", "Apache-2.0", "MPL-2.0")
]
FEWEST_LINES = 5


def read_examples(paths: list[Path]) -> list[tuple[str, int]]:
    examples = []
    for label, path in enumerate(paths):
        try:
            data = path.read_bytes()
            text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            sys.exit(f"error: cannot read {path} as Unicode text: {error}")
        lines = dict.fromkeys(line.strip() for line in text.splitlines() if line.strip())
        if len(lines) < FEWEST_LINES:
            sys.exit(f"error: {path} has {len(lines)} different lines, of {FEWEST_LINES} needed")
        examples += [(line, label) for line in lines]
    return examples


def accuracy(model: Any, loader: Any) -> float:
    model.eval()
    with torch.no_grad():
        hits = [model(**batch).logits.argmax(-1) == batch["labels"] for batch in loader]
    return float(torch.cat(hits).float().mean())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("texts", nargs="*", type=Path, default=DEBIAN_TEXTS, help="by default, three licences")
    add("--model", default="distilbert/distilbert-base-uncased", help="a name or a folder")
    add("--epochs", type=int, default=3)
    add("--batch-size", type=int, default=16)
    add("--lr", type=float, default=5e-5, help="the peak rate")
    add("--seed", type=int, default=0)
    add("--output", type=Path, help="a folder for the tuned model")
    args = parser.parse_args()
    if len(args.texts) < 2:
        parser.error("give a file for each of at least two classes")
    if min(args.epochs, args.batch_size) < 1 or not args.lr > 0:
        parser.error("--epochs, --batch-size and --lr must be positive")
    return args


def main() -> None:
    args = parse_arguments()
    torch.manual_seed(args.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    seen, held_out = random_split(read_examples(args.texts), [0.85, 0.15])
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            args.model, id2label={label: path.name for label, path in enumerate(args.texts)}
        ).to(device)
    except OSError as error:
        sys.exit(f"error: cannot load {args.model}: {error}")

    def collate(examples: list[tuple[str, int]]) -> Any:
        lines, labels = map(list, zip(*examples, strict=True))
        batch = tokenizer(lines, padding=True, truncation=True, return_tensors="pt")
        batch["labels"] = torch.tensor(labels)
        return batch.to(device)

    training = DataLoader(seen, args.batch_size, shuffle=True, collate_fn=collate)
    testing = DataLoader(held_out, args.batch_size, collate_fn=collate)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
    steps = args.epochs * len(training)
    scheduler = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    print(f"torch {torch.__version__}, {len(seen)} lines: accuracy {accuracy(model, testing):.3f}")
    for epoch in range(1, args.epochs + 1):
        model.train()
        start, total = time.perf_counter(), 0.0
        for batch in training:
            loss = model(**batch).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
            total += loss.item()
        print(
            f"epoch {epoch}: loss {total / len(training):.3f}, "
            f"{time.perf_counter() - start:.0f} s, held-out accuracy {accuracy(model, testing):.3f}"
        )
    if args.output:
        model.save_pretrained(args.output)
        tokenizer.save_pretrained(args.output)


if __name__ == "__main__":
    main()
