"""Tars, zips and Parquet files. Each is listed and unpacked, or refused with a VideoError."""

import bz2
import contextlib
import gzip
import io
import itertools
import lzma
import tarfile
import zipfile

import isolated_decode as iso
from isolated_decode import sources

from ..support.archives import END, altered, header, member, sparse_members, table_of, zip_link, zip_of

_MAX_INPUT = 1 << 20
_MOST_VIDEOS = 200
_DATA = bytes(range(64))


class _Held(sources.Storage):
    def __init__(self, data):
        super().__init__({}, 10, _MAX_INPUT)
        self.data = data

    def opened(self, source):
        return io.BytesIO(self.data)


def _run_archive(data):
    with contextlib.suppress(iso.VideoError), sources.opened_archive(_Held(data), "a.tar") as archive:
        listed = sources.with_links_followed(archive.entries() if archive else (), _MAX_INPUT)
        for _, size, offset, position, obstacle in itertools.islice(listed, _MOST_VIDEOS):
            assert 0 <= size < 1 << 63
            if not obstacle and size <= _MAX_INPUT:
                with contextlib.suppress(iso.VideoError):
                    assert len(archive.unpack(offset or position, size)) == size


def run_tar(data):
    """A fuzzer seldom hits a header's checksum, so each input is also tried with those mended."""
    blocks = (data[at : at + 512] for at in range(0, len(data), 512))
    _run_archive(data)
    _run_archive(b"".join(altered(b, {}) if len(b) == 512 and b"ustar" in b else b for b in blocks))


def tar_seeds():
    links = header("b", 0, tarfile.LNKTYPE, "a") + header("c", 0, tarfile.SYMTYPE, "./d/../b")
    tars = [member("a", _DATA) + links, member("long/" * 30, _DATA), member("a", _DATA, path="é")]
    tars += sparse_members("s", _DATA, [(at, 4) for at in range(0, 60, 10)]).values()
    yield from (tar + END for tar in tars)
    yield from (kind.compress(tars[0] + END) * 2 for kind in (gzip, bz2, lzma))


def run_zip(data):
    _run_archive(b"PK" + data)


def zip_seeds():
    methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
    for method, is_streamed in itertools.product(methods, (False, True)):
        yield zip_of(("é/a", _DATA), zip_link("b", "é/a"), method=method, is_streamed=is_streamed)[2:]
    limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 10
    wide, zipfile.ZIP64_LIMIT = zip_of(("a", _DATA), ("b", _DATA), method=zipfile.ZIP_STORED), limit
    yield wide[2:]


def run_parquet(data):
    refusals = iso.VideoError, sources.NoSuchColumn
    with contextlib.suppress(*refusals), sources.opened_column(_Held(data), "a.parquet", None) as column:
        for _, row, item, _ in list(itertools.islice(column.videos(), _MOST_VIDEOS)):
            with contextlib.suppress(iso.VideoError):
                assert isinstance(column.video_at(row, item), bytes | str)


def parquet_seeds():
    held, named = {"bytes": _DATA, "path": "a"}, {"bytes": None, "path": "b"}
    for cells in ([_DATA, None, b"b"], ["a", "b"], [held, named, None], [[held, named], [], None]):
        for compression in ("none", "snappy", "zstd"):
            yield table_of(video=cells, compression=compression)
