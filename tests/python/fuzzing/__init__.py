"""Seeded fuzzers. Each module's `targets()` maps names to lists of `attempt(pick, announce)`.

An attempt draws from the generator `pick`, and describes what it will do through `announce`. It
must not crash, hang or raise.
"""
