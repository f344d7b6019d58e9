from .soak import soak


def test_a_short_soak_has_no_problems():
    result = soak(320, rounds=2, requests_per_fault=40)
    assert not result.problems()
    assert result.tally.faults["killed"]
    assert result.tally.outcomes["right"] > 160
