"""Helpers for the core and the tools alike. They import nothing else of this package."""
