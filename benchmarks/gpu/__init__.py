"""NVDEC beside the software path and any GPU peer that is installed. Part of `make test-gpu`."""
