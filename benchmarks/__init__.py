"""Races OneFlow against PyTorch. Run it with `tools/dev bench`."""
