"""Audio-visual learning: two seconds of frames, with the sound of those same two seconds.

Usage: python examples/audio_and_video.py LIST

The list names a video and its class on each line.
"""

import sys

from torch.utils.data import DataLoader

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, SkipErrors


def dataset(file):
    sound = iso.WithAudio(sample_rate=16_000, channels=1, length=32_000, missing="silence")
    frames, crop = iso.RandomClip(32, fps=16), iso.RandomCrop((224, 224))
    return ClipDataset.from_list(file, frames, audio=sound, size=256, crop=crop, keep=["timestamps"])


def main(file):
    for batch in DataLoader(SkipErrors(dataset(file)), batch_size=4, shuffle=True, num_workers=2):
        starts = batch["timestamps"][:, 0]
        print(tuple(batch["video"].shape), tuple(batch["audio"].shape), starts.tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
