"""Programs written for PyTorch, which the tests run on it and under mock_torch.

    python models.py FOLDER record|check NAME...

`record` saves each model's weights and results. `check` loads those weights, saves its own results,
and on OneFlow those of an nn.Graph too.
"""

import sys
import traceback
from pathlib import Path

import numpy as np
import torch

BATCH = 4


def data(*shape):
    return torch.from_numpy(np.random.default_rng(0).standard_normal(shape, dtype=np.float32))


def tokens(length, symbols=64):
    return torch.from_numpy(np.random.default_rng(length).integers(3, symbols, (BATCH, length)))


def text(length=9, symbols=64):
    mask = torch.ones(BATCH, length, dtype=torch.long)
    mask[1, -3:] = 0
    return {"input_ids": tokens(length, symbols), "attention_mask": mask}


def vision(name, side=64, **options):
    import torchvision

    return torchvision.models.get_model(name, **options), {"x": data(BATCH, 3, side, side)}


def small_vit():
    from torchvision.models import VisionTransformer

    model = VisionTransformer(32, 8, 2, 2, 16, 32, num_classes=5)
    torch.nn.init.normal_(model.heads.head.weight)
    return model, {"x": data(BATCH, 3, 32, 32)}


def from_timm(name, side=64, **options):
    import timm

    return timm.create_model(name, **options), {"x": data(BATCH, 3, side, side)}


def configured(kind, inputs, **sizes):
    import transformers

    cls = getattr(transformers, kind)
    return cls(cls.config_class(**sizes)), inputs


def pretrained(kind, name, inputs):
    import transformers

    return getattr(transformers, kind).from_pretrained(name), inputs


SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BERT = SMALL | {"intermediate_size": 32, "vocab_size": 64}
ENDS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
WHISPER = {
    f"{side}_{size}": value
    for side in ("encoder", "decoder")
    for size, value in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 32))
}
RANDOM = {
    "resnet": lambda: vision("resnet18"),
    "mobilenet": lambda: vision("mobilenet_v3_small"),
    "efficientnet": lambda: vision("efficientnet_b0"),
    "vit": small_vit,
    "timm-resnet": lambda: from_timm("resnet26d", zero_init_last=False),
    "swin": lambda: from_timm(
        "swin_tiny_patch4_window7_224",
        56,
        img_size=56,
        embed_dim=12,
        depths=(2, 2),
        num_heads=(2, 3),
    ),
    "convnext": lambda: from_timm("convnext_atto", ls_init_value=0.5),
    "bert": lambda: configured("BertForMaskedLM", text(), **BERT),
    "gpt2": lambda: configured("GPT2LMHeadModel", text(), **SMALL, **ENDS, vocab_size=64),
    "llama": lambda: configured("LlamaForCausalLM", text(), **BERT, num_key_value_heads=1),
    "t5": lambda: configured(
        "T5ForConditionalGeneration",
        text() | {"decoder_input_ids": tokens(5)},
        **SMALL | {"num_decoder_layers": 2, "d_kv": 8, "d_ff": 32, "vocab_size": 64},
        decoder_start_token_id=0,
    ),
    "hf-vit": lambda: configured(
        "ViTForImageClassification",
        {"pixel_values": data(BATCH, 3, 32, 32)},
        **SMALL | {"intermediate_size": 32, "image_size": 32},
    ),
    "whisper": lambda: configured(
        "WhisperForConditionalGeneration",
        {"input_features": data(BATCH, 80, 20), "decoder_input_ids": tokens(5)},
        **WHISPER | ENDS | {"d_model": 16, "vocab_size": 64, "max_source_positions": 10},
        **{"decoder_start_token_id": 1, "begin_suppress_tokens": None},
    ),
}
PRETRAINED = {
    "timm/resnet50.a1_in1k": lambda name: from_timm(name[5:], 128, pretrained=True),
    "google-bert/bert-base-uncased": lambda name: pretrained(
        "BertForMaskedLM", name, text(9, 9999)
    ),
    "openai-community/gpt2": lambda name: pretrained("GPT2LMHeadModel", name, text(9, 9999)),
    "google-t5/t5-small": lambda name: pretrained(
        "T5ForConditionalGeneration", name, text(9, 9999) | {"decoder_input_ids": tokens(5)}
    ),
    "google/vit-base-patch16-224": lambda name: pretrained(
        "ViTForImageClassification", name, {"pixel_values": data(1, 3, 224, 224)}
    ),
    "openai/whisper-tiny": lambda name: pretrained(
        "WhisperForConditionalGeneration",
        name,
        {"input_features": data(1, 80, 3000), "decoder_input_ids": tokens(5)[:1]},
    ),
}


def logits_of(model, inputs):
    output = model(inputs["x"]) if "x" in inputs else model(**inputs)
    return getattr(output, "logits", output)


def loss_of(logits):
    return (logits * data(*logits.shape)).mean()


def outputs_and_gradients(model, inputs):
    logits = logits_of(model, inputs)
    loss_of(logits).backward()
    grads = {name: param.grad for name, param in model.named_parameters()}
    return {"logits": logits} | {name: grad for name, grad in grads.items() if grad is not None}


def trained(model, inputs):
    class Training(torch.nn.Graph):
        def __init__(self):
            super().__init__()
            self.model = model
            self.add_optimizer(torch.optim.SGD(model.parameters(), lr=0))

        def build(self, inputs):
            return outputs_and_gradients(model, inputs)

    return Training()(inputs)


def generated(model, inputs):
    prompt = {name: value[:1] for name, value in inputs.items() if "decoder" not in name}
    options = {"max_new_tokens": 12, "min_new_tokens": 12, "do_sample": False}
    sampled = model.generate(**prompt, **options | {"do_sample": True, "top_k": 5, "top_p": 0.9})
    assert sampled.size(1) >= 12
    return {
        "greedy": model.generate(**prompt, **options),
        "beams": model.generate(**prompt, **options, num_beams=3),
    }


def with_statistics(model, inputs):
    """Untrained batch norms would let activations fade to nothing."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        logits_of(model.train(), inputs)
    return model


def run(folder, recording, name):
    torch.manual_seed(0)
    folder = folder / name.replace("/", "-")
    folder.mkdir(exist_ok=True)
    model, inputs = PRETRAINED[name](name) if name in PRETRAINED else RANDOM[name]()
    if name in RANDOM and hasattr(model, "save_pretrained"):
        # Each side reads what the other wrote.
        model.save_pretrained(folder / f"saved-{recording}")
        if not recording:
            type(model).from_pretrained(folder / "saved-True").save_pretrained(folder / "again")
        model = type(model).from_pretrained(folder / ("saved-True" if recording else "again"))
    elif name in RANDOM:
        if recording:
            torch.save(with_statistics(model, inputs).state_dict(), folder / "weights.pt")
        model.load_state_dict(torch.load(folder / "weights.pt"))
    traces = not recording and ("x" in inputs or "pixel_values" in inputs or "bert" in name)
    with torch.no_grad():
        results = {"inference": logits_of(model.eval(), inputs)}
        if traces:
            results["graph inference"] = torch.nn.Graph.trace(lambda x: logits_of(model, x))(inputs)
    if getattr(model, "can_generate", bool)():
        results |= generated(model, inputs)
    # An input of ReLU that rounds to the other side of 0 changes gradients by a hundredth. Between
    # any two float32 implementations, some do.
    rectifies = any(isinstance(each, torch.nn.ReLU) for each in model.modules())
    # In a trained ViT, PyTorch's own float32 gradients are 8e-5 from the exact ones.
    if rectifies or (recording and name in PRETRAINED):
        model.double()
        inputs = {key: x.double() if x.is_floating_point() else x for key, x in inputs.items()}
    found = outputs_and_gradients(model, inputs)
    results |= found if rectifies else {key: value.float() for key, value in found.items()}
    if traces:
        results |= {f"graph {key}": value for key, value in trained(model, inputs).items()}
    model.zero_grad()
    # Training draws other random numbers, so it need only run.
    loss_of(logits_of(model.train(), inputs)).backward()
    arrays = {key: value.detach().numpy() for key, value in results.items()}
    np.savez(folder / f"results-{recording}.npz", **arrays)


if __name__ == "__main__":
    for each in sys.argv[3:]:
        try:
            run(Path(sys.argv[1]), sys.argv[2] == "record", each)
        except Exception:
            (Path(sys.argv[1]) / f"{each.replace('/', '-')}.error").write_text(
                traceback.format_exc()
            )
