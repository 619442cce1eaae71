"""A scaler's loss scale as tensors, which a job reads and adjusts."""

from __future__ import annotations

from oneflow import _C
from oneflow._C import Tensor
from oneflow.amp import GradScaler, StaticGradScaler

SCALE = "System-Train-DynamicLossScale-loss_scale"
GOOD_STEPS = "System-Train-DynamicLossScale-good_step_counter"


class LossScale:
    """The scaler stays the truth between calls, so it can be read, set and used eagerly."""

    def __init__(self, scaler: GradScaler | StaticGradScaler) -> None:
        self.scaler = scaler
        # The scale, the good steps in a row, and the factors and interval that change the scale.
        self.operand = _C.zeros(5, dtype=_C.float64, device="cpu")
        self._written: list[float] = []

    def write(self, device: _C.device) -> None:
        """``device`` is that of the parameters, where the job has the gradients."""
        if device.type == "cuda" and self.operand.device != device:
            self.operand, self._written = self.operand.to(device), []
        scaler = self.scaler
        if isinstance(scaler, StaticGradScaler):
            values = [scaler.scale_factor, 0, 1, 1, 1]
        else:
            values = [scaler._scale, scaler._good_steps, scaler._growth_factor]
            values += [scaler._backoff_factor, scaler._growth_interval]
        if values != self._written:
            fresh = _C.tensor(values, dtype=_C.float64, device="cpu")
            self.operand.copy_(fresh, non_blocking=True)
            self._written = values

    def read(self) -> None:
        if isinstance(self.scaler, GradScaler):
            self._written = self.operand.tolist()
            self.scaler._scale, self.scaler._good_steps = self._written[0], int(self._written[1])

    def factor(self) -> Tensor:
        return self.operand[0].float()

    def inverse(self) -> Tensor:
        return 1 / self.operand[0]

    def trace_adjustment(self, finite: Tensor) -> None:
        if isinstance(self.scaler, StaticGradScaler):
            return
        scale, good, growth, backoff, interval = self.operand.unbind(0)
        due = good + 1 >= interval
        grown = (scale * growth).float().double()
        grown = _C.where(due & grown.isfinite(), grown, scale)
        # A scale that fell to 0 would never recover.
        shrunk = _C.maximum((scale * backoff).float().double(), scale.clamp(max=1.0))
        count = _C.where(finite & ~due, good + 1, 0.0)
        self.operand[:2].copy_(_C.stack([_C.where(finite, grown, shrunk), count]))

    def state_dict(self) -> dict[str, Tensor]:
        if isinstance(self.scaler, StaticGradScaler):
            return {}
        return {
            SCALE: _C.tensor([self.scaler._scale], dtype=_C.float32, device="cpu"),
            GOOD_STEPS: _C.tensor([self.scaler._good_steps], device="cpu"),
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        if isinstance(self.scaler, GradScaler):
            self.scaler._scale = float(state.get(SCALE, self.scaler._scale))
            self.scaler._good_steps = int(state.get(GOOD_STEPS, self.scaler._good_steps))
