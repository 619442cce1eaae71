"""How much a graph prints while it compiles."""

from __future__ import annotations

from typing import NamedTuple

from oneflow import env


class Debug(NamedTuple):
    level: int = -1
    with_lines: bool = False

    @staticmethod
    def parse(v_level: int, ranks: int | list[int] | None, with_lines: bool) -> Debug:
        if not isinstance(v_level, int) or not -1 <= v_level <= 3:
            raise AssertionError(f"debug: v_level must be an integer from -1 to 3, got {v_level!r}")
        listed = [0] if ranks is None else [ranks] if isinstance(ranks, int) else ranks
        if not isinstance(listed, list) or not all(isinstance(rank, int) for rank in listed):
            raise ValueError(f"debug: ranks must be None, an int or a list of ints, got {ranks!r}")
        speaks = -1 in listed or env.get_rank() in listed
        return Debug(v_level if speaks else -1, bool(with_lines))

    def log(self, level: int, text: str) -> None:
        if self.level >= level:
            print(text)
