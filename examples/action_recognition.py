"""Action recognition: augmented clips for training, and 5 x 3 views for testing.

Usage: python examples/action_recognition.py TRAIN_LIST TEST_LIST

Each list names a video and its class on each line.
"""

import sys

from torch.utils.data import DataLoader

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, SkipErrors


def datasets(train_list, test_list):
    # Repeated augmentation: two clips from one pass over a video, each with its own start, box and flip.
    clips = [iso.View(iso.RandomClip(16, stride=4))] * 2
    crop = iso.RandomResizedCrop((224, 224), scale=(0.3, 1))
    train = ClipDataset.from_list(train_list, clips, crop=crop, flip=0.5, layout="CTHW")

    # Three crops of each of five clips.
    views = [
        iso.View(iso.ClipAt(time / 4, 16, stride=4), crop=iso.CropAt((224, 224), place / 2))
        for time in range(5)
        for place in range(3)
    ]
    test = ClipDataset.from_list(test_list, views, size=224, layout="CTHW", classes=train.classes)
    return train, test


def main(train_list, test_list):
    train, test = datasets(train_list, test_list)
    for batch in DataLoader(SkipErrors(train), batch_size=4, shuffle=True, num_workers=2):
        video, label = batch["video"].flatten(0, 1), batch["label"].repeat_interleave(2)
        print("train", tuple(video.shape), label.tolist())
    for sample in DataLoader(test, batch_size=None, num_workers=2):
        print("test", tuple(sample["video"].shape), sample["label"])  # Average the scores of these 15 views.


if __name__ == "__main__":
    main(*sys.argv[1:])
