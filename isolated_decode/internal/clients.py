"""What a client knows of itself."""

from isolated_decode_worker.wire.messages import Ready

from ..client import Client
from ..common import devices, machine
from ..limits import check_size
from ..scheduling.runtime import Settings
from ..supervisor import Affinity


def settings_of(client: Client) -> Settings:
    return client._service.settings


def lone_client(settings: Settings) -> Client:
    """Return a client with one worker like those of these settings, which has read nothing yet."""
    _, threads = machine.workers_and_threads(settings.workers, settings.threads)
    return Client(**{**vars(settings), "workers": 1, "threads": threads})


def check_input(client: Client, size: int, advice: str) -> None:
    """Hold bytes that a tool is about to fetch to the client's limit."""
    check_size("copying it into memory takes", size, "max_input", client._service.runtime.max_input, advice)


def worker_count(client: Client) -> int:
    """Return how many workers the client may have in this process."""
    return client._service.runtime.pool.size


def worker_report(client: Client, device: str = "cpu") -> Ready:
    """Start a worker if there is none, and return what it says of its versions and its sandbox."""
    pool = client._service.runtime.pool_for(devices.checked(device))
    pool.run(lambda lease: None, timeout=1, retries=0, affinity=Affinity(), is_cancelled=lambda: False)
    assert pool.ready is not None
    return pool.ready
