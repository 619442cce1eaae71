import contextlib

import pytest
from scripts import Scripts


@pytest.fixture
def scripts():
    with contextlib.closing(Scripts()) as starter:
        yield starter
