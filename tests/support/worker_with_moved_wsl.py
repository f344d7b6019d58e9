"""The faulty worker, with WSL2's folder in a place where a test can make one."""

import os

from isolated_decode_worker.sandbox import landlock

from .faulty_worker import main  # noqa: F401

landlock._WSL_FOLDER = os.environ["CUDA_STAND_IN_WSL"]
