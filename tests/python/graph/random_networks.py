"""Draws small networks of convolutions, batch norms, activations and residual sums."""

import oneflow as flow
from oneflow import nn

# Whole blocks of a packed layout, and not.
WIDTHS = (16, 16, 32, 8, 5)
ACTIVATIONS = (
    nn.ReLU,
    nn.ReLU,
    lambda: nn.ReLU(inplace=True),
    lambda: nn.ReLU(inplace=True),
    nn.ReLU6,
    nn.SiLU,
    nn.GELU,
    nn.Sigmoid,
    lambda: nn.LeakyReLU(0.1),
    nn.Identity,
)
JOINS = {
    "y + x": lambda y, x: y + x,
    "x + y": lambda y, x: x + y,
    "y += x": lambda y, x: y.add_(x),
    "y + 2x": lambda y, x: flow.add(y, x, alpha=2),
    "y + y": lambda y, x: y + y,
    "y + mean(x)": lambda y, x: y + x.mean((2, 3), keepdim=True),
    "y * sigmoid(x)": lambda y, x: y * x.sigmoid(),
}


def draw_layer(rng, inputs, outputs, stride=1):
    size = rng.choice([1, 3])
    groups = rng.choice([1, 1, 1, inputs]) if inputs == outputs else 1
    bias = rng.random() < 0.5
    layers = [nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=bias)]
    if rng.random() < 0.75:
        norm = nn.BatchNorm2d(
            outputs, affine=rng.random() < 0.8, track_running_stats=rng.random() < 0.9
        )
        for tensor in norm.state_dict().values():
            if tensor.is_floating_point():
                tensor.uniform_(0.5, 1.5)
        layers.append(norm)
    return layers


class Block(nn.Module):
    def __init__(self, rng, inputs, outputs, stride):
        super().__init__()
        layers = draw_layer(rng, inputs, outputs, stride)
        if rng.random() < 0.5:
            layers += [rng.choice(ACTIVATIONS)(), *draw_layer(rng, outputs, outputs)]
        self.body = nn.Sequential(*layers)
        self.join = rng.choice([None, *JOINS])
        if self.join:
            same = inputs == outputs and stride == 1
            self.skip = nn.Sequential(*([] if same else draw_layer(rng, inputs, outputs, stride)))
        self.activation = rng.choice(ACTIVATIONS)()
        self.pool = rng.choice([nn.Identity()] * 4 + [nn.MaxPool2d(3, 1, 1), nn.AvgPool2d(3, 1, 1)])
        # A value with a second reader must survive fusion.
        self.shows = rng.choice([None, None, None, "body", "result"])

    def extra_repr(self):
        return f"join={self.join}, shows={self.shows}"

    def forward(self, x):
        y = self.body(x)
        shown = [y * 2] if self.shows == "body" else []
        if self.join:
            y = JOINS[self.join](y, self.skip(x))
        y = self.activation(y)
        return self.pool(y), shown + [y] * (self.shows == "result")


class Network(nn.Module):
    def __init__(self, rng):
        super().__init__()
        self.channels = width = rng.choice([3, *WIDTHS])
        self.blocks = nn.ModuleList()
        for index in range(rng.randint(1, 4)):
            outputs = rng.choice([width, rng.choice(WIDTHS)])
            stride = rng.choice([1, 1, 2]) if index < 2 else 1
            self.blocks.append(Block(rng, width, outputs, stride))
            width = outputs
        self.head = nn.Linear(width, 4)

    def forward(self, x):
        results = []
        for block in self.blocks:
            x, shown = block(x)
            results += shown
        return [*results, self.head(x.mean((2, 3)))]
