"""No password, token or signature reaches anything that is shown or stored."""

import logging
import multiprocessing.reduction
import pickle
import traceback

import pytest

import isolated_decode as iso
from isolated_decode.sources import secrets
from isolated_decode.torch import ClipDataset, SkipErrors

from ..scanning.support import MIXED, tar_of
from ..support.command import invoke
from ..support.servers import sampled_etag, web_server

SECRET = "MadeUpSecret0123456789"
OPTIONS = {"headers": {"X-Key": SECRET}}


@pytest.fixture(scope="module")
def web():
    with web_server({**MIXED, "0.tar": tar_of(*MIXED.items())}) as server:
        moved = (302, {"Location": f"/absent.mp4?Signature={SECRET}"})
        server.etag, server.faults = (
            sampled_etag,
            {"refused.mp4": 403, "cut.mp4": "hang up", "moved.mp4": moved},
        )
        yield server


def signed(web, names, secret=SECRET):
    start = web.url.replace("://", f"://{secret}:x-oauth-basic@")
    return [
        f"{start}/{name}?name=my clips/a&X-Amz-Date={secret[-3:]}&X-Amz-Signature={secret}" for name in names
    ]


def all_of(error):
    chain = [error]
    while cause := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(cause)
    return "".join([*traceback.format_exception(error), *map(repr, chain), repr(vars(error))])


def test_errors_logs_and_reprs(web, caplog):
    urls = signed(web, ["c.mp4", "refused.mp4", "cut.mp4", "moved.mp4", "absent.mp4"])
    sources = [*urls, f"{signed(web, ['0.tar'])[0]}::c.mp4", f"http://me:a b/{SECRET}@127.0.0.1/a.mp4"]
    sources += [iso.ByteRange(urls[0], 0, 10), iso.Segment(urls[0], 1, 2)]
    with iso.Client(1, storage_options=OPTIONS) as client, caplog.at_level(logging.DEBUG):
        shown = [repr(client), *map(repr, sources[-2:]), repr(client.open(signed(web, ["a.mp4"])[0]))]
        for source in sources:
            with pytest.raises(iso.VideoError) as caught:
                client.read(source)
            shown.append(all_of(caught.value))
    assert [text for text in (*shown, caplog.text) if SECRET in text] == []


@pytest.mark.slow
def test_scans_reports_and_quarantines(client, web, tmp_path):
    names, scan = [*MIXED, "0.tar", "refused.mp4", "moved.mp4"], tmp_path / "scan.jsonl"
    records = list(iso.scan(signed(web, names), client=client, output=scan))
    result = invoke("report", scan, "--csv", tmp_path / "r.csv", "--html", tmp_path / "r.html")
    clips = ClipDataset(signed(web, ["c.mp4", "a.mp4"]), [0], client=client)
    assert SkipErrors(clips, quarantine=tmp_path / "bad.jsonl")[0]["index"] == 1
    shown = [
        repr(records),
        repr(clips),
        result.stdout,
        result.stderr,
        *(p.read_text() for p in tmp_path.iterdir()),
    ]
    assert [text for text in shown if SECRET in text] == []

    web.downloads.clear()
    again = list(iso.scan(signed(web, MIXED, "AnotherSecret987"), client=client, output=scan))
    assert (web.downloads, len(iso.load_scan(scan))) == ([], len(records))
    assert all(len(client.read(record, 0).data) == 1 for record in again if record.status == "ok")
    with pytest.raises(iso.SourceError, match="masked"):
        client.read(iso.load_scan(scan)[0], 0)


def test_a_query_that_names_the_video_keeps_videos_apart(client, web):
    queries = [f"{name}={'x' * 20}{number}" for name in ("id", "key", "anything") for number in range(2)]
    assert len(list(iso.scan([f"{web.url}/a.mp4?{q}" for q in queries], client=client, depth="header"))) == 6


def test_storage_options_are_pickled_only_for_child_processes(web, monkeypatch):
    url = f"{web.url}/a.mp4"
    with iso.Client(1, storage_options=OPTIONS) as client:
        holders = [client, client.open(url), client.open(f"{web.url}/0.tar::a.mp4")]
        assert SECRET.encode() not in pickle.dumps([*holders, ClipDataset([url], [0], client=client)])
        stored, sent = pickle.dumps(client), multiprocessing.reduction.ForkingPickler.dumps(client)
    monkeypatch.setattr(secrets, "_options_by_name", {})  # As in another process.
    with pickle.loads(stored) as client, pytest.raises(iso.SetupError, match="storage_options"):
        client.probe(url)
    with pickle.loads(sent) as client:
        client.probe(url)
    assert web.requests[-1].headers["X-Key"] == SECRET
    harmless = {"s3": {"anon": True, "endpoint_url": web.url}}
    assert web.url.encode() in pickle.dumps(iso.Client(storage_options=harmless))
