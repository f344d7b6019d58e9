import pytest

import isolated_decode as iso
from isolated_decode.default_client import default_client


@pytest.fixture(autouse=True)
def shared_default_client(client):
    """The drop-ins use the default client, which a test may set again."""
    previous = default_client()
    iso.set_default_client(client)
    yield
    iso.set_default_client(previous)
