"""What a client knows of itself."""

from isolated_decode_worker.wire.messages import Ready

from .. import devices
from ..client import Client
from ..runtime import Settings
from ..supervisor import Affinity


def settings_of(client: Client) -> Settings:
    return client._service.settings


def worker_count(client: Client) -> int:
    """Return how many workers the client may have in this process."""
    return client._service.runtime.pool.size


def worker_report(client: Client, device: str = "cpu") -> Ready:
    """Start a worker if there is none, and return what it says of its versions and its sandbox."""
    pool = client._service.runtime.pool_for(devices.checked(device))
    pool.run(lambda lease: None, timeout=1, retries=0, affinity=Affinity(), is_cancelled=lambda: False)
    assert pool.ready is not None
    return pool.ready
