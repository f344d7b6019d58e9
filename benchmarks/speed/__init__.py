"""Ours beside the peers. Run with `make bench`."""
