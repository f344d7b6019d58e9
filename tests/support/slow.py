import pytest


def slow(*values, **options):
    """A case of a parametrized test that only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow, **options)


def one_in(count, cases):
    """`make test` runs the first of every `count` cases, and `make test-slow` the others."""
    return [slow(case) if number % count else case for number, case in enumerate(cases)]
