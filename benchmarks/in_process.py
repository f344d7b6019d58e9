import itertools
import os

import numpy as np

from isolated_decode.reading import destination
from isolated_decode_worker.handlers import Handlers
from isolated_decode_worker.wire import messages


class InProcess:
    """The worker's own code, called directly and writing straight into the result."""

    def __init__(self):
        self.handlers = Handlers(messages.Setup(1, None, None, None, False), lambda: None)
        self.readers = itertools.count()

    def read(self, path, frames, size=None):
        with open(path, "rb") as file:
            window = messages.Window(str(path), 0, os.fstat(file.fileno()).st_size)
            video = messages.VideoHandle(window, None, next(self.readers))
            info = self.handlers.answer(messages.Describe(video, True), file.fileno(), self).info
            height, width = size or (info.height, info.width)
            self.result = destination.empty((len(frames), height, width * 3), np.uint8)
            picture = messages.PictureFormat(width, height, 0, 0, width, height, "rgb24", size and "bilinear")
            outputs = [messages.Output(frames.tobytes(), picture)]
            request = messages.ReadFrames(video, info.num_frames, outputs, False, False)
            self.handlers.answer(request, file.fileno(), self)
        return self.result.reshape(len(frames), height, width, 3)

    def put(self, item, first, count, row_bytes, data, stride):
        self.result[item[1]] = np.ndarray((count, row_bytes), np.uint8, data, 0, (stride, 1))

    def reserve(self, item, first, count, row_bytes, stride, multiple):
        assert stride == row_bytes, "only rows without padding can be written in place"
        return self.result[item[1], first].ctypes.data, count

    def reserve_frames(self, item, most, height, row_bytes, stride):
        return self.reserve(item, 0, height, row_bytes, stride, 1)[0], most

    def note_frames(self, frames):
        pass

    def flush(self):
        pass

    def take_unsent(self):
        return []
