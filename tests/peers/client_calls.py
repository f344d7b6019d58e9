"""Makes one unmodified client read a video, and pickles what it got. Usage: CLIENT BACKEND VIDEO OUTPUT."""

import os
import pickle
import sys


def qwen(path, backend):
    os.environ["FORCE_QWENVL_VIDEO_READER"] = backend
    from qwen_vl_utils import vision_process

    frames, metadata = vision_process.fetch_video({"video": path, "nframes": 4}, return_video_metadata=True)
    assert metadata["video_backend"] == backend
    return frames, metadata


def transformers(path, backend):
    from transformers.video_utils import load_video

    frames, metadata = load_video(path, num_frames=4, backend=backend)
    return frames, dict(vars(metadata))


def datasets(path, backend):
    from datasets import Audio, Dataset, Video

    table = Dataset.from_dict({"video": [path], "audio": [path]})
    row = table.cast_column("video", Video()).cast_column("audio", Audio())[0]
    frames = row["video"].get_frames_at([0, 5])
    sound = row["audio"]["array"], row["audio"]["sampling_rate"]
    return frames.data, frames.pts_seconds, row["video"].metadata.path, sound


def pytorchvideo(path, backend):
    from pytorchvideo.data.encoded_video import EncodedVideo

    return EncodedVideo.from_path(path, decode_audio=True, decoder=backend).get_clip(0, 1)


if __name__ == "__main__":
    client, backend, path, output = sys.argv[1:]
    result = globals()[client](path, backend)
    library = sys.modules.get("isolated_decode.default_client")
    with open(output, "wb") as file:
        pickle.dump((result, library.default_client().stats().requests if library else 0), file)
