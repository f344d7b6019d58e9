import io
import uuid

import fsspec
import pyarrow
import pyarrow.parquet
import pytest

import isolated_decode as iso

from ..support.servers import s3_server
from .support import MIXED, MIXED_STATUSES, SOUND, sources, statuses, tar_of


@pytest.fixture(scope="module")
def s3():
    with s3_server() as server, pytest.MonkeyPatch.context() as patch:
        patch.setitem(fsspec.config.conf, "s3", server.settings)
        yield server


@pytest.fixture
def bucket(s3):
    url = f"s3://{uuid.uuid4().hex}"
    fsspec.filesystem("s3").mkdir(url)
    upload(f"{url}/videos", MIXED)
    yield url
    s3.is_down = lambda method, path: False


def upload(folder, contents):
    fsspec.filesystem("s3").pipe({f"{folder}/{name}": content for name, content in contents.items()})


def test_prefixes_globs_tars_and_parquet(client, bucket):
    table = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"video": [SOUND, b""]}), table)
    upload(bucket, {"videos/sub/0.tar": tar_of(("d.mp4", SOUND)), "t.parquet": table.getvalue()})
    found = statuses(iso.scan([f"{bucket}/videos", f"{bucket}/t.parquet"], client=client))
    assert found == MIXED_STATUSES | {"d.mp4": "ok", 0: "ok", 1: "invalid"}
    assert sources(client, f"{bucket}/*/[ab]*.mp4") == [f"{bucket}/videos/{name}.mp4" for name in "ab"]
    with pytest.raises(iso.SourceNotFoundError, match="vidoes"):
        sources(client, f"{bucket}/vidoes")


@pytest.mark.parametrize("methods", [("GET",), ("GET", "HEAD")])
def test_an_outage_is_unreadable_and_is_tried_again(client, s3, bucket, output, methods):
    s3.is_down = lambda method, path: method in methods and path.endswith("a.mp4")
    assert statuses(iso.scan(bucket, client=client, output=output)) == MIXED_STATUSES | {
        "a.mp4": "unreadable"
    }
    _, *others = iso.load_scan(output)
    s3.is_down = lambda method, path: False
    assert statuses(iso.scan(bucket, client=client, output=output)) == MIXED_STATUSES
    assert iso.load_scan(output)[1:] == others


def test_an_object_that_has_grown_since_a_listing_is_read_whole(client, bucket):
    fsspec.filesystem("s3").ls(f"{bucket}/videos")
    fsspec.filesystem("s3", skip_instance_cache=True).pipe(f"{bucket}/videos/c.mp4", SOUND)
    assert client.probe(f"{bucket}/videos/c.mp4").num_frames == 100


def test_a_key_that_no_path_could_spell_is_scanned(client, bucket):
    keys = ["odd//a.mp4", "odd///deep/b.mp4", "odd/x//c.mp4", "odd/d.mp4", "odd/d.mp4/e.mp4"]
    for key in keys:
        fsspec.filesystem("s3").call_s3("put_object", Bucket=bucket[5:], Key=key, Body=SOUND)
    for given in ("odd", "odd/", "odd/**/*.mp4"):
        found = {(r.source, r.status) for r in iso.scan(f"{bucket}/{given}", client=client, depth="header")}
        assert found == {(f"{bucket}/{key}", "ok") for key in keys}
