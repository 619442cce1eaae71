"""Sizes are always plain numbers, so every condition on them is known."""

__all__ = ["guard_or_false", "guard_or_true", "guard_size_oblivious", "statically_known_true"]

guard_or_false = guard_or_true = guard_size_oblivious = statically_known_true = bool
