"""Tars, zips and Parquet files: what is in them, and the bytes of one video.

These are parsed in the caller's process, outside any sandbox. So no number in a header is trusted: each is
bounded before anything is allocated for it, every loop moves on through the file and can be cancelled, and
whatever goes wrong is a VideoError. `tarfile` and `zipfile` promise none of that, so they are not used.
"""
