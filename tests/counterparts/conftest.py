import pytest

from support import Sandbox


@pytest.fixture
def box(tmp_path):
    """A sandbox whose processes end with the test."""
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()
