"""Calls that users of one library make, whose results are pickled. Usage: LIBRARY FOLDER OUTPUT.

Under `isolated-decode run`, PyAV and OpenCV refuse to open anything in this process.
"""

import base64
import pickle
import sys
from pathlib import Path


def outcome(call, *arguments, **keywords):
    """Return a call's result, or the names of its error's classes."""
    try:
        return call(*arguments, **keywords)
    except Exception as error:  # noqa: BLE001
        return {kind.__name__ for kind in type(error).__mro__}


def qwen(videos):
    from qwen_vl_utils import fetch_video, process_vision_info, vision_process

    def fetch(video, **more):
        element = {"video": video, "max_pixels": 28 * 28 * 12, "min_pixels": 28 * 28 * 4, **more}
        return outcome(fetch_video, element, return_video_metadata=True, return_video_sample_fps=True)

    results = {name: fetch(path) for name, path in videos.items()}
    plain = videos["plain"]
    results["file URL"] = fetch(f"file://{plain}")
    results["data URL"] = fetch(
        "data:video/mp4;base64," + base64.b64encode(Path(plain).read_bytes()).decode()
    )
    results["range"] = fetch(plain, video_start=0.5, video_end=1.5, nframes=6)
    results["many"] = fetch(videos["large"], nframes=20)
    results["given size"] = fetch(plain, resized_height=56, resized_width=140)
    results["own size"] = fetch(videos["large"], resized_height=560, resized_width=1008, nframes=2)
    results["enlarged"] = fetch_video({"video": plain}, 16)
    results["strides"] = results["enlarged"].stride()
    messages = [{"role": "user", "content": [{"type": "video", "video": plain, "nframes": 2}]}]
    results["messages"] = process_vision_info(messages, return_video_kwargs=True)
    read = vision_process.VIDEO_READER_BACKENDS["torchcodec"]
    vision_process.VIDEO_READER_BACKENDS["torchcodec"] = lambda element: read({**element, "nframes": 2})
    results["own backend"] = fetch(plain)
    return results


def transformers(videos):
    import transformers as library
    from transformers.video_utils import load_video

    def load(path, **options):
        frames, metadata = load_video(path, **options)
        return frames, dict(metadata)

    results = {}
    for name, path in videos.items():
        results[f"torchcodec, {name}"] = outcome(load, path, num_frames=4, backend="torchcodec")
        if name != "deep":  # Each library has its own way from 10 bits to 8.
            results[f"pyav, {name}"] = outcome(load, path, num_frames=4)
    results["opencv"] = load(videos["turned"], fps=2, backend="opencv")
    results["repeats"] = load(videos["plain"], sample_indices_fn=lambda metadata: [3, 3, 9])

    pixels = {"shortest_edge": 28 * 28 * 4, "longest_edge": 28 * 28 * 60}
    processors = {
        "Qwen2VL": library.Qwen2VLVideoProcessor(size=pixels, cap_pixels_per_frame=False),
        "Qwen3VL": library.Qwen3VLVideoProcessor(size={**pixels, "longest_edge": 32 * 32 * 400}, fps=None),
        "VideoMAE": library.VideoMAEVideoProcessor(),
        "SmolVLM": library.SmolVLMVideoProcessor(),
    }
    sampling = {"do_sample_frames": True, "num_frames": 4, "return_tensors": "pt", "return_metadata": True}
    for name, processor in processors.items():
        rate = {"fps": 4} if name == "SmolVLM" else {}
        found = processor(videos=[videos["large"], videos["turned"]], **sampling, **rate)
        results[f"processor {name}"] = {**found, "video_metadata": list(map(dict, found["video_metadata"]))}
    results["processor, damaged"] = outcome(processors["VideoMAE"], videos["damaged"])
    results["processor, array"] = dict(processors["VideoMAE"](results["repeats"][0], return_tensors="pt"))

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    library.set_seed(0)
    model = library.VideoMAEForVideoClassification(library.VideoMAEConfig(num_frames=2, **sizes)).eval()
    classify = library.pipeline(
        "video-classification", model, image_processor=library.VideoMAEImageProcessor()
    )
    results["pipeline"] = dict(classify.preprocess(videos["plain"], frame_sampling_rate=3))
    return results


def sglang(videos):
    from sglang.srt.multimodal.audio_from_video import decode_audio_container, extract_audio_from_video_bytes

    sound = Path(videos["sound"]).read_bytes()
    return {
        "mono": decode_audio_container(sound, target_sr=16_000, mono=True),
        "channels": decode_audio_container(videos["sound"], target_sr=48_000, mono=False),
        "silent": extract_audio_from_video_bytes(Path(videos["large"]).read_bytes()),
        "page": outcome(decode_audio_container, videos["page"], target_sr=16_000, mono=True),
    }


def vllm(videos):
    from vllm.multimodal.media import AudioMediaIO, ImageMediaIO, VideoMediaIO
    from vllm.multimodal.media.audio import load_audio_pyav

    sound = Path(videos["sound"]).read_bytes()
    return {
        "default": AudioMediaIO().load_bytes(sound),
        "pyav": AudioMediaIO(audio_backend="pyav").load_bytes(sound),
        "resampled": load_audio_pyav(videos["sound"]),
        "too long": outcome(load_audio_pyav, videos["sound"], max_duration_s=0.1),
        "page": outcome(AudioMediaIO().load_bytes, Path(videos["page"]).read_bytes()),
        "frames": VideoMediaIO(ImageMediaIO(), num_frames=3).load_bytes(sound).media[1],
    }


def _refuse(*_, **__):
    raise SystemExit("a video was opened in the caller's process")


if __name__ == "__main__":
    name, folder, output = sys.argv[1:]
    if "isolated_decode.compat._redirect" in sys.modules:
        import av
        import cv2

        av.open = cv2.VideoCapture = _refuse
    found = globals()[name]({path.stem: str(path) for path in sorted(Path(folder).iterdir())})
    Path(output).write_bytes(pickle.dumps(found))
