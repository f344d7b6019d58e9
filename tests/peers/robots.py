"""LeRobot needs Python 3.12 and av 15, so it has an environment of its own inside that of the peers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
CAMERAS = [f"observation.images.{name}" for name in ("front", "side", "wrist")]
DEPTH = "observation.images.depth"
RATE = 30


def in_robots(*arguments, first=(), **variables):
    """Run that environment's Python on this checkout, with the folders `first` ahead of its packages."""
    path = os.pathsep.join(map(str, [*first, ROOT, ROOT / "workers"]))
    environment = os.environ | variables | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1"}
    subprocess.run([Path(sys.prefix, "robots/bin/python"), *arguments], check=True, env=environment, cwd=ROOT)


def record(root, episodes, cameras=CAMERAS, *, has_depth=False):
    """Write a data set with LeRobot's own recorder, in H.264. Each episode is a sequence of RGB pictures."""
    from lerobot.configs import RGBEncoderConfig
    from lerobot.datasets import LeRobotDataset

    video = {"dtype": "video", "shape": episodes[0][0].shape, "names": ["height", "width", "channels"]}
    features = {name: dict(video) for name in cameras} | {"action": {"dtype": "float32", "shape": (2,)}}
    if has_depth:
        features[DEPTH] = video | {"shape": (*video["shape"][:2], 1), "info": {"is_depth_map": True}}
    encoding = {"rgb_encoder": RGBEncoderConfig(vcodec="h264"), "encoder_drop_on_full": False}
    dataset = LeRobotDataset.create("local/robot", RATE, features, root, streaming_encoding=True, **encoding)
    for episode in episodes:
        for picture in episode:
            frame = {name: np.roll(picture, 16 * place, 1) for place, name in enumerate(cameras)}
            if has_depth:
                frame[DEPTH] = picture[..., :1].astype(np.uint16) * 20
            dataset.add_frame({**frame, "action": np.zeros(2, np.float32), "task": "look"})
        dataset.save_episode()
    dataset.finalize()
