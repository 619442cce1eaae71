import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def test_it_learns_and_pytorch_opens_the_result(tmp_path, child_environment):
    import transformers

    words = {"animals": "cat dog fox owl hen".split(), "colours": "red tan blue pink grey".split()}
    for name, own in words.items():
        (tmp_path / name).write_text("".join(f"{a} and {b}\n" for a in own for b in own))
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "and", *sum(words.values(), [])]
    codes = {word: code for code, word in enumerate(vocabulary)}
    transformers.DistilBertTokenizer(vocab=codes).save_pretrained(tmp_path / "base")
    config = transformers.DistilBertConfig(
        vocab_size=16, n_layers=1, n_heads=2, dim=16, hidden_dim=32
    )
    transformers.DistilBertModel(config).save_pretrained(tmp_path / "base")

    script = ["-m", "oneflow.mock_torch", "run", EXAMPLES / "finetune_distilbert.py"]
    options = "--model base --output tuned --epochs 20 --lr 0.01".split()
    done = subprocess.run(
        [sys.executable, *script, *words, *options],
        env=child_environment | {"ONEFLOW_EMULATOR_DEVICES": "0"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "+oneflow" in done.stdout and done.stdout.endswith("accuracy 1.000\n")
    classify = transformers.pipeline("text-classification", str(tmp_path / "tuned"))
    assert [each["label"] for each in classify(["owl and cat", "pink and red"])] == list(words)
