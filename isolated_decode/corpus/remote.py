"""How a record spells a source."""

from ..sources import masked_url as public

__all__ = ["public"]
