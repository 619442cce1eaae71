"""Building blocks of neural networks."""

from oneflow.nn import functional as functional
from oneflow.nn import init as init
from oneflow.nn import utils as utils
from oneflow.nn.modules import *  # noqa: F403
from oneflow.nn.parameter import Buffer as Buffer
from oneflow.nn.parameter import Parameter as Parameter
