from .video import read_video, read_video_timestamps
from .video_reader import VideoReader

__all__ = ["VideoReader", "read_video", "read_video_timestamps"]
