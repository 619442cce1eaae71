"""While its folder is on the path, importing this puts OneFlow in PyTorch's place."""

import importlib
import sys

from oneflow import mock_torch
from oneflow.mock_torch._importer import leave_path

leave_path()
del sys.modules["torch"]
mock_torch.enable()
importlib.import_module("torch")
