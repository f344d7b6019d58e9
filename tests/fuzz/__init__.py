"""Feeds hostile bytes to the parsers that we wrote, and mutated videos to real workers."""
