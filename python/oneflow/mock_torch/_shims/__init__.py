"""Members that only the mocked ``torch`` has. Each module lists them in ``__all__``.

A shim answers truthfully, ignores a hint, or raises. None makes up a result.
"""
