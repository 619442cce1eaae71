"""Automatic differentiation."""

from oneflow.autograd._gradients import backward, grad
from oneflow.autograd.grad_mode import enable_grad, no_grad, set_grad_enabled
from oneflow.autograd.variable import Variable

__all__ = ["Variable", "backward", "enable_grad", "grad", "no_grad", "set_grad_enabled"]
