"""ResNet-50 (v1.5) for any framework with PyTorch's API, with torchvision's state_dict keys."""

from types import ModuleType
from typing import Any

EXPANSION = 4
# Each stage's width, number of blocks and stride.
STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))


def resnet50(framework: ModuleType, num_classes: int = 1000) -> Any:
    """Builds the model from `framework`, which is the module `oneflow` or `torch`."""
    nn = framework.nn
    base: Any = nn.Module

    def conv(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
        layer = nn.Conv2d(inputs, outputs, size, stride=stride, padding=size // 2, bias=False)
        nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        return layer

    class Bottleneck(base):  # type: ignore[misc]
        def __init__(self, inputs: int, width: int, stride: int) -> None:
            super().__init__()
            outputs = width * EXPANSION
            self.conv1 = conv(inputs, width, 1)
            self.bn1 = nn.BatchNorm2d(width)
            self.conv2 = conv(width, width, 3, stride)
            self.bn2 = nn.BatchNorm2d(width)
            self.conv3 = conv(width, outputs, 1)
            self.bn3 = nn.BatchNorm2d(outputs)
            self.relu = nn.ReLU(inplace=True)
            self.downsample = None
            if stride != 1 or inputs != outputs:
                projection = conv(inputs, outputs, 1, stride)
                self.downsample = nn.Sequential(projection, nn.BatchNorm2d(outputs))

        def forward(self, x: Any) -> Any:
            y = self.relu(self.bn1(self.conv1(x)))
            y = self.relu(self.bn2(self.conv2(y)))
            y = self.bn3(self.conv3(y))
            y += x if self.downsample is None else self.downsample(x)
            return self.relu(y)

    class ResNet50(base):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            channels = 64
            self.conv1 = conv(3, channels, 7, stride=2)
            self.bn1 = nn.BatchNorm2d(channels)
            self.relu = nn.ReLU(inplace=True)
            self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
            for number, (width, depth, stride) in enumerate(STAGES, start=1):
                blocks = [Bottleneck(channels, width, stride)]
                channels = width * EXPANSION
                blocks += [Bottleneck(channels, width, 1) for _ in range(depth - 1)]
                self.add_module(f"layer{number}", nn.Sequential(*blocks))
            self.avgpool = nn.AdaptiveAvgPool2d(1)
            self.fc = nn.Linear(channels, num_classes)

        def forward(self, x: Any) -> Any:
            x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
            x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
            return self.fc(self.avgpool(x).flatten(1))

    return ResNet50()
