"""The real vLLM finds the plug-in, and each of its loaders then gives what it gives with its own decoder."""

import json
import os
import pickle

import numpy as np
import pytest

from ..corpus import FILES, PLAIN
from ..support.processes import run_python
from ..support.videos import numbers
from .side_by_side import QUIET

pytestmark = pytest.mark.timeout(600)

START = """
    import base64, json, os, pickle, signal, sys
    import isolated_decode as iso
    pids, close = [], iso.Client.close
    iso.Client.close = lambda client: pids.extend(client.stats().worker_pids) or close(client)
    from vllm.plugins import load_general_plugins
    load_general_plugins()
    from vllm.multimodal.media import ImageMediaIO, MediaConnector, VideoMediaIO
    from vllm.multimodal.video import VIDEO_LOADER_REGISTRY

    def load(content, **options):
        return VideoMediaIO(ImageMediaIO(), **options).load_bytes(content).media
"""
EVERY_LOADER = """
    content = open(sys.argv[1], "rb").read()
    names = set(VIDEO_LOADER_REGISTRY.name2class) - {"isolated_decode", "pynvvideocodec"}
    results = {"default": load(content, num_frames=7)}
    for name in names:
        results[name] = load(content, video_backend=name, num_frames=16, fps=2)
    url = "data:video/mp4;base64," + base64.b64encode(content).decode()
    results["model"] = MediaConnector().fetch_video(url, video_processor="Qwen3VLVideoProcessor").media
    pickle.dump((results, len(set(pids))), open(sys.argv[2], "wb"))
"""
BAD_VIDEOS = """
    from vllm.entrypoints.serve.exception_handling.error_response import create_error_response

    def status(content):
        try:
            load(content, num_frames=-1)
        except Exception as error:
            return create_error_response(error).error.code
        return 200

    good, cut = (open(path, "rb").read() for path in sys.argv[1:])
    statuses = [status(b"not a video"), status(cut), status(good)]
    from isolated_decode.integrations.vllm import clients_like
    iso.set_default_client(client := iso.Client(1, limits=iso.Limits(stall=1)))
    os.kill(*clients_like(client).start()._spares[0].stats().worker_pids, signal.SIGSTOP)
    print(json.dumps([*statuses, status(good), status(good)]))
"""


def in_vllm(program, *arguments, backend="isolated_decode"):
    """VLLM_PLUGINS names only another plug-in, which must not turn ours off."""
    environment = os.environ | QUIET | {"VLLM_VIDEO_LOADER_BACKEND": backend, "VLLM_PLUGINS": "another"}
    return run_python(START + program, *arguments, env=environment)


def test_every_loader_keeps_its_sampling_and_its_metadata(tmp_path):
    def outcome(backend):
        in_vllm(EVERY_LOADER, PLAIN, tmp_path / backend, backend=backend)
        return pickle.loads((tmp_path / backend).read_bytes())

    (theirs, workers_without), (ours, workers_with) = outcome("opencv"), outcome("isolated_decode")
    assert workers_without == 0
    assert workers_with == len(ours) > 10
    assert ours.keys() == theirs.keys()
    for name, (frames, metadata) in ours.items():
        their_frames, their_metadata = theirs[name]
        assert metadata == their_metadata, name
        assert (frames.shape, frames.dtype) == (their_frames.shape, np.uint8), name
        assert numbers(frames) == numbers(their_frames), name


def test_a_bad_video_is_a_400_and_a_lost_worker_a_503_and_the_server_goes_on():
    printed = in_vllm(BAD_VIDEOS, PLAIN, FILES / "zeroed_middle.mp4")
    assert json.loads(printed.splitlines()[-1]) == [400, 400, 200, 503, 200]
