"""Which packet shows which frame, and where decoding can start. `build` makes such an index."""
