import re

import pytest

# Which character follows "a" depends on the one before it, so this takes attention.
PHRASE = "abacadaé "


def test_it_learns_to_continue_a_text(run_example, tmp_path):
    (tmp_path / "text").write_text(PHRASE * 100, encoding="utf-8")
    options = "--steps 80 --prompt abac --length 86 --temperature 0.1".split()
    result = run_example("char_gpt", "--text", tmp_path / "text", *options)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[-1] == PHRASE * 10


def test_the_shortest_text_trains(run_example, tmp_path):
    (tmp_path / "text").write_text("ab" * 325)
    result = run_example("char_gpt", "--text", tmp_path / "text", "--steps=1", "--length=1")
    assert result.returncode == 0, result.stderr
    assert "held-out loss" in result.stdout
    assert "nan" not in result.stdout


BAD_TEXTS = {
    "cannot read": None,
    "is empty": b"",
    "too short: 649": b"z" * 649,
    "not UTF-8": b"caf\xe9 " * 200,
    "lacks: ['z']": b"a" * 650,
}


@pytest.mark.parametrize("message", BAD_TEXTS)
def test_bad_text_gets_a_message(run_example, tmp_path, message):
    if BAD_TEXTS[message] is not None:
        (tmp_path / "text").write_bytes(BAD_TEXTS[message])
    result = run_example("char_gpt", "--text", tmp_path / "text", "--prompt", "z")
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("option", ["--steps=0", "--length=-1", "--temperature=nan", "--seed=-1"])
def test_bad_options_get_a_message(run_example, option):
    result = run_example("char_gpt", option)
    assert result.returncode == 2
    assert f"{option.partition('=')[0]} must be" in result.stderr


def losses(result):
    assert result.returncode == 0, result.stderr
    return [float(number) for number in re.findall(r"loss (\d+\.\d+)", result.stdout)]


@pytest.mark.parametrize(
    "flags",
    [
        "--parallel data",
        "--parallel tensor",
        "--parallel pipeline --micro-batches 4 --checkpoint",
        "--parallel auto",
        "--zero 1",
        "--zero 2",
        "--zero 3 --micro-batches 2",
    ],
)
def test_ranks_reach_the_losses_of_one_device(run_example, tmp_path, flags):
    (tmp_path / "text").write_text(PHRASE * 100, encoding="utf-8")
    options = ["--text", tmp_path / "text", "--steps=5", "--length=1"]
    # Dropout draws for each micro-batch.
    cut = re.findall(r"(--micro-batches) (\d)", flags)
    expected = losses(run_example("char_gpt", *options, *(cut[0] if cut else ())))
    found = losses(run_example("char_gpt", *options, *flags.split(), ranks=4))
    assert len(expected) == 10 and expected[-1] < expected[0] - 0.1
    assert found == pytest.approx(expected, abs=0.0011)
