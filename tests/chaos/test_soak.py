import pytest

from ..support.slow import slow
from .soak import soak


@pytest.mark.parametrize("requests", [160, slow(320)])
def test_a_short_soak_has_no_problems(requests):
    result = soak(requests, rounds=2, requests_per_fault=40)
    assert not result.problems()
    assert result.tally.faults["killed"]
    assert result.tally.outcomes["right"] > requests / 2
