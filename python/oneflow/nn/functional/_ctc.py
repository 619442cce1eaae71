"""Connectionist temporal classification."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn.functional._loss import reduce_losses
from oneflow.nn.functional._positions import positions

# Stands for the logarithm of 0, since infinities would make the gradients NaN.
_NEVER = -1e30


def _lengths(name: str, given: Tensor | Sequence[int], like: Tensor, most: int) -> Tensor:
    lengths = _C.as_tensor(given).reshape(-1)
    if lengths.dtype.is_floating_point or len(lengths) != like.shape[1]:
        raise RuntimeError(
            f"ctc_loss: expected {like.shape[1]} integers as {name}, got {len(lengths)} of "
            f"{lengths.dtype}"
        )
    if _readable(lengths) and not all(0 <= each <= most for each in lengths.tolist()):
        raise RuntimeError(f"ctc_loss: {name} must be from 0 to {most}, got {lengths.tolist()}")
    return lengths.to(like.device, _C.int64)


def _readable(tensor: Tensor) -> bool:
    return not _C._is_tracing() and tensor.device.type != "meta"


def _padded_labels(targets: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """(N, S), with blanks after the end of each row."""
    if targets.dim() not in (1, 2) or (targets.dim() == 2 and len(targets) != len(lengths)):
        raise RuntimeError(
            f"ctc_loss: expected targets for a batch of {len(lengths)}, got shape "
            f"{tuple(targets.shape)}"
        )
    longest = targets.shape[-1]
    if _readable(lengths):
        longest = int(lengths.max())
        if targets.dim() == 1 and int(lengths.sum()) != len(targets):
            raise RuntimeError(
                f"ctc_loss: target_lengths must add up to the {len(targets)} targets"
            )
    places = positions(longest, targets)
    if targets.dim() == 1:
        starts = lengths.cumsum(0) - lengths
        targets = targets[(starts[:, None] + places).clamp_max(len(targets) - 1)]
    return targets[:, :longest].masked_fill(places >= lengths[:, None], blank)


def _log_likelihoods(
    log_probs: Tensor, labels: Tensor, frames: Tensor, lengths: Tensor, blank: int
) -> Tensor:
    """The forward algorithm, over the states blank, label 0, blank, label 1... blank."""
    states = _C.pad(
        _C.pad(labels.unsqueeze(2), (1, 0), value=blank).flatten(1), (0, 1), value=blank
    )
    emissions = log_probs.gather(2, states.expand(len(log_probs), -1, -1)).clamp_min(_NEVER)
    zeros = log_probs.new_zeros(states.shape)
    # A path may skip the blank between two labels that differ.
    skip_cost = zeros.masked_fill(states == _C.pad(states, (2, 0), value=blank)[:, :-2], _NEVER)
    alphas = [zeros.masked_fill(positions(states.shape[1], states) > 0, _NEVER)]
    for emission in emissions.unbind():
        before = _C.pad(alphas[-1], (2, 0), value=_NEVER)
        arrived = _C.logaddexp(alphas[-1], before[:, 1:-1]).logaddexp(before[:, :-2] + skip_cost)
        alphas.append((arrived + emission).clamp_min(_NEVER))
    last = _C.stack(alphas).gather(0, frames[None, :, None].expand(1, *states.shape))[0]
    last, ends = _C.pad(last, (1, 0), value=_NEVER), 2 * lengths[:, None]
    return _C.logaddexp(last.gather(1, ends), last.gather(1, ends + 1)).squeeze(1)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of all alignments of ``targets`` with the (T, N, C) frames.

    ``targets`` is padded (N, S), or all sequences end to end. "mean" first divides each loss by its
    target's length. With ``zero_infinity``, a target that cannot be aligned has the loss 0.
    """
    if log_probs.dim() not in (2, 3) or log_probs.numel() == 0:
        raise RuntimeError(
            "ctc_loss: expected log_probs of shape (T, N, C) or (T, C), got "
            f"{tuple(log_probs.shape)}"
        )
    if not 0 <= blank < log_probs.shape[-1]:
        raise RuntimeError(f"ctc_loss: blank {blank} is none of {log_probs.shape[-1]} classes")
    x = log_probs if log_probs.dim() == 3 else log_probs.unsqueeze(1)
    x = x if x.dtype == _C.float64 else x.float()
    frames = _lengths("input_lengths", input_lengths, x, len(x))
    lengths = _lengths("target_lengths", target_lengths, x, targets.size(-1))
    labels = _padded_labels(targets.to(x.device, _C.int64), lengths, blank)
    x = x.masked_fill((positions(len(x), x)[:, None] >= frames).unsqueeze(2), _NEVER)
    losses = -_log_likelihoods(x, labels, frames, lengths, blank)
    impossible = losses > -_NEVER / 2
    if x.requires_grad:
        # PyTorch's gradient has the term exp(log_probs), which log_softmax then cancels.
        mass = x.exp().sum((0, 2))
        losses = losses + (mass - mass.detach())
    losses = losses.masked_fill(impossible, 0 if zero_infinity else math.inf)
    if reduction == "mean":
        losses = losses / lengths.clamp_min(1)
    return reduce_losses(losses if log_probs.dim() == 3 else losses.squeeze(0), reduction)


def ctc_greedy_decoder(
    log_probs: Tensor, input_lengths: Tensor, merge_repeated: bool = True
) -> tuple[Tensor, Tensor]:
    """The best class of each of the (T, N, C) frames, without the blanks, which are the last class.

    Returns the (N, T) labels, padded with zeros, and minus the (N, 1) sums of the best scores.
    """
    if log_probs.dim() != 3:
        raise RuntimeError(
            "ctc_greedy_decoder: expected log_probs of shape (T, N, C), got "
            f"{tuple(log_probs.shape)}"
        )
    steps, _, classes = log_probs.shape
    scores, best = log_probs.transpose(0, 1).max(2)
    live = (
        positions(steps, best) < _lengths("input_lengths", input_lengths, log_probs, steps)[:, None]
    )
    kept = live & (best != classes - 1)
    if merge_repeated:
        kept = kept & (best != _C.pad(best, (1, -1), value=-1))
    decoded = _C.zeros_like(best).scatter_add(1, (kept.cumsum(1) - 1).clamp_min(0), best * kept)
    return decoded, -scores.masked_fill(~live, 0).sum(1, True)
