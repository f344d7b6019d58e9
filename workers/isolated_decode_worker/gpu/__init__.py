"""Decoding with NVDEC."""
