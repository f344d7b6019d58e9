"""What needs Python 3.12: LeRobot, and the oldest and newest av."""

import sys
from pathlib import Path

import pytest

from .robots import in_robots

pytestmark = pytest.mark.timeout(1800)


def test_pip_finds_no_conflict_between_lerobot_and_this_library():
    in_robots("-m", "pip", "check")


def test_lerobot_gets_the_same_samples_and_its_own_errors_in_bounded_memory(tmp_path):
    in_robots("-m", "tests.peers.robot_calls", tmp_path)


@pytest.mark.parametrize("av", ["oldest", "newest"])
def test_frames_are_exact_and_damage_is_found_with_another_av(av):
    """Only the workers get it. The tests keep the usual av, to make their videos and to judge the frames."""
    packages = next(Path(sys.prefix, "robots/lib").glob("*/site-packages"))
    folder = packages if av == "oldest" else Path(sys.prefix, "av-newest")
    tests = "-m", "pytest", "-q", "-p", "tests.peers.other_av", "--numprocesses", "2", "tests/exactness"
    in_robots(*tests, first=[Path(sys.prefix, "av-reference")], WORKERS_AV=str(folder))
