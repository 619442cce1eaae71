"""examples/finetune_resnet.py, on generated images."""

import re

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

import oneflow as flow
from examples import finetune_resnet

HUB_NAME = "timm/resnet18.a1_in1k"


@pytest.fixture
def images(tmp_path):
    """Noisy stripes whose direction is the class, in several formats, sizes and modes."""
    random = np.random.default_rng(0)
    stripes = np.tile(np.arange(60) // 6 % 2 * 150, (60, 1))
    for name, pattern in (("across", stripes.T), ("down", stripes)):
        (tmp_path / "images" / name).mkdir(parents=True)
        for index in range(20):
            pixels = (pattern + random.integers(0, 100, (60, 60)))[: 60 - index].astype(np.uint8)
            mode, suffix = (("L", "png"), ("RGB", "JPG"), ("RGBA", "png"))[index % 3]
            Image.fromarray(pixels).convert(mode).save(tmp_path / f"images/{name}/{index}.{suffix}")
        (tmp_path / "images" / name / "._0.png").write_text("a file of macOS")
    (tmp_path / "images" / "notes.txt").touch()
    return tmp_path / "images"


@pytest.fixture
def weights(tmp_path):
    """A file of PyTorch's with a small ResNet."""
    torch.manual_seed(0)
    model = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1])
    state = {k: v for k, v in model.state_dict().items() if not k.startswith(("layer3", "layer4"))}
    torch.save({**state, "fc.weight": torch.zeros(1000, 128)}, tmp_path / "small.pth")
    return tmp_path / "small.pth"


def check_same_logits(ours, theirs):
    images = torch.randn(2, 3, 64, 64)
    expected = theirs.eval()(images).detach().numpy()
    logits = ours.eval()(flow.from_numpy(images.numpy())).numpy()
    np.testing.assert_allclose(logits, expected, rtol=1e-3, atol=1e-3)


def test_bottlenecks_are_torchvisions(tmp_path):
    theirs = torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [2, 1, 1, 1], 5)
    torch.save(theirs.state_dict(), tmp_path / "a.pth")
    check_same_logits(finetune_resnet.load_pretrained(str(tmp_path / "a.pth")), theirs)


def test_weights_by_name_give_torchvisions_logits():
    try:
        path = finetune_resnet.download(HUB_NAME)
    except finetune_resnet.InputError as error:
        pytest.skip(f"the hub is out of reach: {error}")
    import safetensors.torch

    theirs = torchvision.models.resnet18()
    theirs.load_state_dict(safetensors.torch.load_file(path))
    check_same_logits(finetune_resnet.load_pretrained(HUB_NAME), theirs)


def test_it_learns_and_its_output_can_be_tuned_again(run_example, images, weights, tmp_path):
    output = tmp_path / "tuned.pt"
    options = "--size 32 --batch-size 8 --epochs 6 --lr 0.01".split()
    result = run_example(
        "finetune_resnet", images, "--weights", weights, "--output", output, *options
    )
    assert result.returncode == 0, result.stderr
    assert "2 classes, 32 images to train on, 8 held out" in result.stdout
    assert re.findall(r"accuracy ([\d.]+)%", result.stdout)[-1] == "100.00"
    assert torch.load(output)["classes"] == ["across", "down"]
    assert finetune_resnet.load_pretrained(str(output)).fc.out_features == 2


def test_a_damaged_image_is_named(run_example, images, weights, tmp_path):
    for path in (images / "down").iterdir():
        path.write_bytes(path.read_bytes()[:100])
    result = run_example(
        "finetune_resnet", images, "--weights", weights, "--output", tmp_path / "a"
    )
    assert result.returncode == 1
    assert re.fullmatch(r"error: cannot read .*down/\d+\.\w+: .*\n", result.stderr)


def test_other_bad_input(images, tmp_path):
    flow.save({"weight": flow.ones(1)}, tmp_path / "other.pt")
    for call, argument, message in (
        (finetune_resnet.find_images, images / "down", "two or more subfolders"),
        (finetune_resnet.find_images, tmp_path / "missing", "not a folder"),
        (finetune_resnet.load_pretrained, str(tmp_path / "other.pt"), "not a plain ResNet"),
        (finetune_resnet.load_pretrained, str(images / "notes.txt"), "empty"),
        (finetune_resnet.load_pretrained, str(tmp_path / "missing.pt"), "is no file"),
    ):
        with pytest.raises(finetune_resnet.InputError, match=message):
            call(argument)
