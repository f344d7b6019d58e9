"""Train a small model to tell which way a square moves, on generated clips of which some are broken.

Usage: python examples/train.py
"""

import logging
import tempfile
from pathlib import Path

import av
import numpy as np
import torch
from torch import nn

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

DIRECTIONS = {"down": (2, 0), "left": (0, -2), "right": (0, 2), "up": (-2, 0)}
CLIPS_PER_CLASS = 16
EPOCHS = 4


def main() -> None:
    logging.basicConfig(format="%(message)s")
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The other cores decode.
    with tempfile.TemporaryDirectory() as folder:
        write_clips(Path(folder))
        train(Path(folder))


def train(folder: Path) -> None:
    clips = ClipDataset.from_folder(
        folder, iso.RandomClip(4, stride=2), size=24, crop=(24, 24), layout="CTHW"
    )
    dataset = SkipErrors(clips, quarantine=folder / "quarantine.jsonl")
    loader = ClipLoader(dataset, batch_size=8, shuffle=True)  # A DataLoader does as well.

    model = nn.Sequential(
        nn.Conv3d(3, 16, kernel_size=3),
        nn.BatchNorm3d(16),
        nn.ReLU(),
        nn.AdaptiveMaxPool3d(1),
        nn.Flatten(),
        nn.BatchNorm1d(16),
        nn.Linear(16, len(DIRECTIONS)),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(EPOCHS):
        loader.set_epoch(epoch)
        total = 0.0
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["video"] / 255), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


def write_clips(folder: Path) -> None:
    generator = np.random.default_rng(0)
    for name, step in DIRECTIONS.items():
        (folder / name).mkdir()
        for number in range(CLIPS_PER_CLASS):
            middle = generator.integers(20, 32, size=2)
            write_clip(folder / name / f"{number}.mp4", [middle + np.multiply(step, t) for t in range(-6, 6)])

    # What downloads really leave behind.
    cut = folder / "up/0.mp4"
    cut.write_bytes(cut.read_bytes()[:1000])
    (folder / "left/0.mp4").write_text("<html><body>429 Too Many Requests</body></html>")
    (folder / "right/0.mp4").write_bytes(b"")


def write_clip(path: Path, corners: list[np.ndarray]) -> None:
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", rate=25, width=64, height=64)
        for top, left in corners:
            picture = np.zeros((64, 64, 3), np.uint8)
            picture[top : top + 12, left : left + 12] = 255
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        output.mux(stream.encode())


if __name__ == "__main__":
    main()
