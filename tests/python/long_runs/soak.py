"""`soak.py eager|graph STEPS` trains on random shapes, and prints its memory ten times."""

import ctypes
import gc
import mmap
import random
import sys
from pathlib import Path

import oneflow as flow
from oneflow import nn
from oneflow.nn import functional as F


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())
        self.norm, self.head = nn.LayerNorm(16), nn.Linear(16, 4)

    def forward(self, images, labels):
        tokens = self.norm(F.max_pool2d(self.stem(images), 2).flatten(2).mT)
        tokens = F.scaled_dot_product_attention(tokens, tokens, tokens)
        return F.cross_entropy(self.head(F.dropout(tokens, 0.1).mean(1)), labels)


class Training(nn.Graph):
    def __init__(self, model, optimizer):
        super().__init__()
        self.model = model
        self.add_optimizer(optimizer)

    def build(self, *batch):
        (loss := self.model(*batch)).backward()
        return loss


def stepper(mode, model):
    optimizer = flow.optim.AdamW(model.parameters())
    if mode == "graph":
        return Training(model, optimizer)

    def step(*batch):
        optimizer.zero_grad()
        (loss := model(*batch)).backward()
        optimizer.step()
        return loss

    return step


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def heap_bytes():
    """What malloc has handed out, which shows a leak too small for the resident size to."""
    fields = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()
    mallinfo = ctypes.CDLL(None).mallinfo2
    layout = {"_fields_": [(name, ctypes.c_size_t) for name in fields]}
    mallinfo.restype = type("Mallinfo", (ctypes.Structure,), layout)
    return (info := mallinfo()).uordblks + info.hblkhd


def main(mode, steps):
    step, pick = stepper(mode, Network()), random.Random(0)
    for number in range(1, steps + 1):
        batch, height, width = pick.randint(1, 8), pick.randint(4, 32), pick.randint(4, 32)
        assert step(flow.randn(batch, 3, height, width), flow.randint(4, (batch,))).isfinite()
        if number % (steps // 10) == 0:
            print(resident_bytes(), heap_bytes(), sys.getallocatedblocks(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
