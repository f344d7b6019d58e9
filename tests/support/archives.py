"""Tars, zips and Parquet files, down to their headers."""

import io
import tarfile
import zipfile

END = bytes(1024)


def header(name, size=0, kind=tarfile.REGTYPE, target="", form=tarfile.GNU_FORMAT, **pax):
    info = tarfile.TarInfo(name)
    info.size, info.type, info.linkname = size, kind, target
    info.pax_headers = {key.replace("_", "."): str(value) for key, value in pax.items()}
    return info.tobuf(tarfile.PAX_FORMAT if pax else form)


def padded(data):
    return data + bytes(-len(data) % 512)


def member(name, data, kind=tarfile.REGTYPE, **more):
    return header(name, len(data), kind, **more) + padded(data)


def altered(block, changes, sum_of=sum):
    """Write into a header at the given offsets, and mend its checksum."""
    block = bytearray(block)
    for at, data in {**changes, 148: b" " * 8}.items():
        block[at : at + len(data)] = data
    block[148:156] = b"%06o\0 " % sum_of(block)
    return bytes(block)


def sparse_members(name, content, extents):
    """Return the member in each of GNU tar's four forms. `extents` are offsets and sizes."""
    data, size = b"".join(content[at : at + count] for at, count in extents), len(content)
    numbers = [number for extent in extents for number in extent]
    table = b"".join(b"%011o\0" % number for number in numbers)
    old = altered(header(name, len(data), b"S"), {386: table[:96], 482: b"\1", 483: b"%011o\0" % size})
    records = [f" GNU.sparse.size={size:012}\n"]
    records += (f" GNU.sparse.offset={at:010}\n| GNU.sparse.numbytes={count:08}\n" for at, count in extents)
    pax = "".join(f"{len(record) + 2}{record}" for record in "|".join(records).split("|")).encode()
    lines = padded("".join(f"{number}\n" for number in (len(extents), *numbers)).encode())
    named = {"name": "GNUSparseFile.0/x", "GNU_sparse_name": name}
    return {
        "old": old + table[96:].ljust(512, b"\0") + padded(data),
        "0.0": member("pax", pax, tarfile.XHDTYPE) + member(name, data),
        "0.1": member(data=data, GNU_sparse_size=size, GNU_sparse_map=",".join(map(str, numbers)), **named),
        "1.0": member(data=lines + data, GNU_sparse_major=1, GNU_sparse_realsize=size, **named),
    }


class _Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


def zip_of(*members, method=zipfile.ZIP_DEFLATED, is_streamed=False, comment=b""):
    """A streamed zip has each checksum after the data."""
    with zipfile.ZipFile(file := _Pipe() if is_streamed else io.BytesIO(), "w", method) as archive:
        archive.comment = comment
        for name, content in members:
            archive.writestr(name, content)
    return file.getvalue()


def zip_link(name, target):
    info = zipfile.ZipInfo(name)
    info.external_attr = 0o120777 << 16
    return info, target


def table_of(rows_per_group=2, compression="snappy", **columns):
    import pyarrow.parquet

    table, file = pyarrow.table(columns), io.BytesIO()
    pyarrow.parquet.write_table(table, file, row_group_size=rows_per_group, compression=compression)
    return file.getvalue()
