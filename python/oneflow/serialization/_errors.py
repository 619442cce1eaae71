"""What goes wrong with a checkpoint."""

import pickle


class CheckpointError(RuntimeError, ValueError, pickle.UnpicklingError):
    """A file is damaged, is no checkpoint, or holds something that may not be built.

    It has each of the types that PyTorch and the public OneFlow project raise for these.
    """


class EmptyCheckpointError(CheckpointError, EOFError):
    """A file has no bytes, or a buffer has none left."""
