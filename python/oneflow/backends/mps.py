"""What a script asks before it picks Apple's GPU. There is no such back end."""


def is_available() -> bool:
    """Whether tensors can be placed on Apple's GPU."""
    return False


is_built = is_available
