"""All that depends on a file's format. No other package compares a format's name.

Each format has a subclass of `base.Container`, and `formats.container_of` picks it. `opening` and `demuxer`
drive FFmpeg's demuxer. The subclasses lie below those two, and read the file's bytes themselves.
"""
