"""`install` and `run` change an interpreter for good, so each test has its own."""

import os
import textwrap

import pytest

from ..corpus import PLAIN
from ..support.command import command
from ..support.processes import run_python
from ..support.slow import one_in


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.slow
def test_all_three_import_by_their_own_names_in_a_dataloader_worker(tmp_path, method):
    script = """
        import importlib.util, sys
        import torch
        from isolated_decode import compat

        class Lengths(torch.utils.data.Dataset):
            def __getitem__(self, path):
                import decord, torchcodec.samplers
                from torchcodec.decoders import VideoDecoder
                from torchvision.io import read_video
                assert torchcodec.ffmpeg_major_version >= 7
                return len(decord.VideoReader(path)), len(VideoDecoder(path)), len(read_video(path)[0])

        if __name__ == "__main__":
            had_torchvision = bool(importlib.util.find_spec("torchvision"))
            compat.install()
            assert importlib.util.find_spec("decord") and importlib.util.find_spec("torchcodec")
            assert bool(importlib.util.find_spec("torchvision")) == had_torchvision
            options = {"sampler": sys.argv[2:], "num_workers": 1, "multiprocessing_context": sys.argv[1]}
            print(*torch.utils.data.DataLoader(Lengths(), None, **options))
    """
    write(tmp_path, {"train.py": script})
    program = "import os, sys; os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
    assert run_python(program, tmp_path / "train.py", method, PLAIN) == "[100, 100, 100]"


@pytest.mark.slow
def test_installed_packages_keep_all_but_their_decoders_and_a_broken_one_is_replaced(tmp_path):
    packages = {
        "decord/__init__.py": "VideoReader = None",
        "torchvision/__init__.py": "from . import io",
        "torchvision/io/__init__.py": "def decode_image(): ...",
        "torchvision/io/video.py": "import absent",
        "torchcodec/__init__.py": "from . import decoders; raise OSError('no FFmpeg')",
        "torchcodec/decoders.py": "VideoDecoder = None",
    }
    write(tmp_path, packages)
    program = """
        import sys
        sys.path.insert(0, sys.argv[1])
        import decord as imported_before
        from isolated_decode import compat
        compat.install()
        compat.install()
        from decord.video_reader import VideoReader
        from torchcodec.decoders import VideoDecoder
        from torchvision.io.video import read_video
        import torchvision
        assert imported_before.VideoReader is VideoReader and torchvision.io.read_video is read_video
        for value in (VideoReader, VideoDecoder, read_video, torchvision.io.decode_image):
            print(value.__module__.partition(".")[0])
    """
    assert run_python(program, tmp_path).split() == ["isolated_decode"] * 3 + ["torchvision"]


@pytest.mark.slow
@pytest.mark.parametrize("earlier", ["", "import torchvision"])
def test_torchvisions_datasets_pass_over_a_bad_file_but_not_a_bad_machine(tmp_path, earlier):
    video_utils = """
        from torchvision.io import read_video_timestamps

        class _VideoTimestampsDataset(list):
            def __getitem__(self, index):
                return read_video_timestamps(super().__getitem__(index))
    """
    packages = {
        "torchvision/__init__.py": "from .datasets import video_utils",
        "torchvision/io/__init__.py": "read_video_timestamps = None",
        "torchvision/datasets/video_utils.py": video_utils,
    }
    write(tmp_path, packages)
    program = f"""
        import sys
        import pytest
        import isolated_decode as iso
        from isolated_decode import compat
        sys.path.insert(0, sys.argv[1])
        {earlier}
        compat.install()
        import torchvision

        dataset = torchvision.video_utils._VideoTimestampsDataset([sys.argv[2], "absent.mp4"])
        with pytest.warns(RuntimeWarning, match="absent.mp4: no such file"):
            print(len(dataset[0][0]), dataset[1])
        with pytest.raises(iso.SourceNotFoundError):
            torchvision.io.read_video_timestamps("absent.mp4")
        sys.executable = "/absent/python"
        iso.set_default_client(iso.Client())
        with pytest.raises(iso.SetupError):
            dataset[0]
    """
    assert run_python(program, tmp_path, PLAIN) == "100 ([], None)"


@pytest.mark.parametrize("target", one_in(2, [["train.py"], ["-m", "train"]]))
@pytest.mark.slow
def test_run_is_python_with_the_drop_ins_and_decord_needs_no_torch(tmp_path, target):
    script = """
        import sys
        assert "numpy" not in sys.modules and sys.the_sites_own_setting
        sys.modules["torch"] = None
        import importlib.util
        from decord import VideoReader, cpu
        from decord._ffi.base import DECORDError
        assert importlib.util.find_spec("torchcodec") is None and "av" not in sys.modules
        print(__name__, VideoReader(sys.argv[1], ctx=cpu(0))[3].asnumpy().shape, *sys.argv[2:])
        sys.exit(7)
    """
    write(
        tmp_path, {"train.py": script, "site/sitecustomize.py": "import sys; sys.the_sites_own_setting = 1"}
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    result = command("run", *target, PLAIN, "--help", "--", "-x", exit_code=7, cwd=tmp_path, env=environment)
    assert result.stdout == "__main__ (128, 192, 3) --help -- -x\n"


@pytest.mark.slow
def test_run_refuses_an_option_that_would_turn_it_off():
    assert "expected a script" in command("run", "-I", "train.py", exit_code=2).stderr


def test_a_peer_that_was_imported_earlier_never_decodes(tmp_path):
    packages = {
        "decord/__init__.py": "from .video_reader import VideoReader, read_video",
        "decord/video_reader.py": """
            class VideoReader:
                def __init__(self, path): ...

            def wrapping(cell):
                def read_video(path): return cell
                return read_video

            read_video = wrapping(1)
        """,
    }
    write(tmp_path, packages)
    program = """
        import sys
        sys.path.insert(0, sys.argv[1])
        from decord import VideoReader as Reader, read_video
        from isolated_decode import SetupError, compat

        class Mine(Reader): ...
        held = [Reader, Mine, read_video]
        compat.install()
        from isolated_decode.compat._patches import _disarm
        _disarm(read_video)  # Only torchvision has such functions, and it takes seconds to import.
        print(len(Reader(sys.argv[2])))
        for decoder in held:
            try:
                decoder(sys.argv[2])
            except SetupError:
                print("refused")
    """
    assert run_python(program, tmp_path, PLAIN).split() == ["100", *["refused"] * 3]


def test_a_library_whose_hook_has_moved_is_refused_and_an_old_one_is_named(tmp_path):
    hook = "sglang/srt/multimodal/audio_from_video.py"
    whole = """
        AudioContainerDecodeError, ByteBudget, MAX_DECODED_BYTES = ValueError, None, 1 << 20
        def decode_audio_container(source, *, target_sr, mono): ...
        def is_audio_container(data): return False
    """
    releases = {
        "fits": ("1.0", hook, whole),
        "renamed": ("1.1", hook, whole.replace("def decode_", "def read_")),
        "more_arguments": ("1.1", hook, whole.replace("mono", "mono, stream")),
        "moved": ("1.1", hook.replace("from", "of"), whole),
        "old": ("0.5", hook, ""),
    }
    for name, (version, path, text) in releases.items():
        (tmp_path / name / path).parent.mkdir(parents=True)
        write(tmp_path / name, {"sglang/__init__.py": f"__version__ = {version!r}", path: text})
        write(tmp_path / name, {"sglang/srt/utils/video_decoder.py": ""})
    program = """
        import os, sys, warnings
        from isolated_decode import SetupError, compat
        warnings.simplefilter("error")
        for folder in sys.argv[1:]:
            if os.fork() == 0:
                sys.path.insert(0, folder)
                try:
                    if folder.endswith("fits"):
                        from sglang.srt.multimodal.audio_from_video import is_audio_container
                        held = [is_audio_container]
                    compat.install()
                    import sglang.srt.multimodal.audio_from_video
                    print(held[0](b""), flush=True)
                except (SetupError, RuntimeWarning) as error:
                    print(type(error).__name__, error, flush=True)
                os._exit(0)
            os.wait()
    """
    fits, *refusals, old = run_python(program, *(tmp_path / name for name in releases)).splitlines()
    assert fits == "True"
    for refusal, what in zip(refusals, ["decode_audio_container"] * 2 + ["audio_from_video"], strict=True):
        assert refusal.startswith("SetupError cannot isolate the decoding of sglang 1.1")
        assert f"{what} has moved or changed" in refusal
    assert old.startswith("RuntimeWarning sglang 0.5 is older than 1.0")


@pytest.mark.slow
def test_resize_reaches_child_processes_and_outlasts_a_plain_install():
    program = "from isolated_decode import compat; compat.install(); import os; "
    program += "print(os.environ[compat.RESIZE_VARIABLE])"
    assert command("run", "--resize", "-c", program).stdout == "1\n"
