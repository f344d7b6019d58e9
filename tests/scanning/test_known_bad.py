"""Scan files, quarantines and joined lists agree on which video is which, and on whose fault a failure is."""

import io
import itertools
import json
import os
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

import isolated_decode as iso
from isolated_decode.corpus.quarantine import Quarantine
from isolated_decode.corpus.query import Query
from isolated_decode.corpus.records import fields_of, is_stale
from isolated_decode.corpus.scan_file import known_bad
from isolated_decode.scanning.report.joining import join
from isolated_decode.supervisor.process import Process

from ..corpus import PLAIN
from ..support.faults import with_fault
from ..support.servers import web_server
from .support import ERROR_PAGE, MIXED, SOUND, lines_of, statuses, tar_of, write_files

PAIR = {"good.mp4": SOUND, "bad.mp4": ERROR_PAGE}


def zip_of(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.fixture(scope="module")
def corpus(client, tmp_path_factory):
    """A folder in which each kind of file holds a good video and a bad one, and its scan file."""
    folder = tmp_path_factory.mktemp("corpus") / "my videos"
    dotted = [(f"./{name}", content) for name, content in PAIR.items()]
    write_files(folder, {**PAIR, "a.tar": tar_of(*dotted), "a.zip": zip_of(PAIR)})
    pyarrow.parquet.write_table(pyarrow.table({"video": list(PAIR.values())}), folder / "a.parquet")
    (folder.parent / "link").symlink_to(folder)
    scan = folder.parent / "scan.jsonl"
    list(iso.scan([folder, folder / "a.parquet"], client=client, output=scan, depth="header"))
    return folder, scan


def spellings_of(name, record, folder):
    """Return the ways to name a video in a list, and those that only a program has."""
    uri = f"{folder.as_uri()}/{name}"
    texts = [name, f"./{name}", f"{folder}/{name}", f"../link/{name}", f"../link/../my videos/{name}", uri]
    texts += [name.replace("::", "::./")] * (".tar::" in name)
    others = [record, iso.Segment(name, 1), {"bytes": None, "path": name}, folder / name]
    others += [iso.ByteRange("a.tar", record.offset, record.size)] if record.offset else []
    return texts, others


def is_refused(client, quarantine, source):
    """Read a source as `SkipErrors` does."""
    try:
        with quarantine.screening():
            client.probe(source)
    except iso.VideoError as error:
        quarantine.consider([error])
        return "quarantined" in str(error)
    return False


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("good.mp4", "bad.mp4"),
        ("a.tar::good.mp4", "a.tar::bad.mp4"),
        ("a.zip::good.mp4", "a.zip::bad.mp4"),
        ("a.parquet::video[0]", "a.parquet::video[1]"),
    ],
)
def test_a_video_is_recognised_under_each_of_its_spellings(client, corpus, tmp_path, monkeypatch, good, bad):
    folder, scan = corpus
    monkeypatch.chdir(folder)
    files = {name.partition("::")[0] for name in (good, bad)}
    records = {r.status: r for r in iso.load_scan(scan) if os.path.basename(r.source) in files}
    good_texts, good_others = spellings_of(good, records["ok"], folder)
    bad_texts, bad_others = spellings_of(bad, records["invalid"], folder)
    goods, bads = good_texts + good_others, bad_texts + bad_others
    expected = [False] * len(goods) + [True] * len(bads)

    assert list(map(known_bad(scan, client), goods + bads)) == expected

    for number, first in enumerate(bads):
        file = tmp_path / f"{number}.jsonl"
        assert not is_refused(client, Quarantine(file), first)
        later = Quarantine(file)
        assert [is_refused(client, later, source) for source in bads] == [True] * len(bads), first
        assert len(lines_of(file)) == 1
    assert [is_refused(client, later, source) for source in goods + bads] == expected

    rows = tmp_path / "list.jsonl"
    rows.write_text("".join(json.dumps({"path": text}) + "\n" for text in good_texts + bad_texts))
    query = Query([scan], None, client, unique=False, ok_by_default=True)
    joined = join(query, str(rows), root=str(folder), column=None, encoding=None)
    assert (joined.unseen, len(joined.removed)) == (0, len(bad_texts))


def test_a_bad_member_does_not_condemn_its_namesake(client, tmp_path, output):
    write_files(tmp_path, {"a.tar": tar_of(("a.mp4", ERROR_PAGE), ("a.mp4", SOUND))})
    list(iso.scan(tmp_path / "a.tar", client=client, output=output, depth="header"))
    assert list(map(known_bad(output, client), iso.load_scan(output))) == [True, False]


def test_a_video_that_was_over_max_input_is_checked_again(client, tmp_path, output):
    archive = write_files(tmp_path, {"a.zip": zip_of({"a.mp4": SOUND})}) / "a.zip"
    with iso.Client(1, limits=iso.Limits(max_input=1000)) as narrow:
        (record,) = iso.scan(archive, client=narrow, output=output)
        assert not is_refused(narrow, Quarantine(file := tmp_path / "quarantine.jsonl"), record)
    assert (record.status, record.blame, lines_of(file)) == ("limit_exceeded", "machine", [])
    assert not known_bad(output, client)(record)
    assert statuses(iso.scan(archive, client=client, output=output)) == {"a.mp4": "ok"}


@pytest.mark.parametrize("limit", ["max_pixels", "max_frames"])
def test_a_verdict_at_a_limit_lasts_until_the_limit_is_raised(client, output, limit):
    with iso.Client(1, limits=iso.Limits(**{limit: 10})) as narrow:
        (record,) = iso.scan(PLAIN, client=narrow, output=output, depth="packets")
        assert (record.status, record.limits) == ("limit_exceeded", {limit: 10})
        assert list(iso.scan(PLAIN, client=narrow, output=output, depth="packets")) == [record]
        written = output.read_text()
        as_in_0_2 = json.dumps(json.loads(written) | dict.fromkeys(["blame", "limits", "scanned_by"]))
        for line in (as_in_0_2, written):
            output.write_text(line)
            assert [known_bad(output, each)(PLAIN) for each in (narrow, client)] == [True, False]
    assert statuses(iso.scan(PLAIN, client=client, output=output, depth="packets")) == {PLAIN.name: "ok"}


def test_a_freshly_signed_url_is_the_same_video(client, output):
    with web_server(MIXED) as web:

        def signed(time):
            return [f"{web.url}/{name}?Expires={time}&Signature=MadeUp{time}" for name in MIXED]

        list(iso.scan(signed(1), client=client, output=output))
        assert list(map(known_bad(output, client), signed(2))) == [False, True, True]
        # The first releases stored the signature.
        output.write_text(output.read_text().replace("Signature=***", "Signature=MadeUp1"))
        before = client.stats().requests
        records = sorted(iso.scan(signed(3), client=client, output=output), key=repr)
        assert client.stats().requests == before
        assert "MadeUp" not in output.read_text() + repr(records) + repr(list(map(fields_of, records)))
        assert client.probe(records[0]) == records[0].info
        with pytest.raises(iso.SourceError, match="by a freshly signed URL") as caught:
            client.probe(iso.load_scan(output)[0])
        assert caught.value.blame == "storage"


def overwrite(path, content):
    """Change a file, but neither its size nor its time."""
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(content.ljust(status.st_size, b"\0"))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("name", ["a.mp4", "a.tar"])
def test_a_change_that_keeps_the_size_and_the_time_is_noticed(client, tmp_path, output, name):
    def packed(video):
        return video if name == "a.mp4" else tar_of(("a.mp4", video))

    def scanned():
        (record,) = iso.scan(path, client=client, output=output, depth="header")
        return record

    path, quarantine = write_files(tmp_path, {name: packed(SOUND)}) / name, Quarantine(tmp_path / "q.jsonl")
    sound = scanned()
    overwrite(path, packed(SOUND))
    assert (is_stale(fields_of(sound)), scanned()) == (False, sound)
    overwrite(path, packed(bytes(len(SOUND))))
    assert is_stale(fields_of(sound))
    assert (zeros := scanned()).status == "invalid"
    assert [is_refused(client, quarantine, zeros) for _ in range(2)] == [False, True]
    overwrite(path, packed(SOUND))
    assert not known_bad(output, client)(zeros)
    assert not is_refused(client, quarantine, zeros)


def test_a_scan_notices_a_video_that_was_mended_between_the_sampled_parts(
    client, tmp_path, output, monkeypatch
):
    monkeypatch.setattr("isolated_decode.sources.local._SAMPLE_BYTES", 16)
    path = write_files(tmp_path, {"a.mp4": SOUND[:14000] + bytes(5000) + SOUND[19000:]}) / "a.mp4"
    assert statuses(iso.scan(path, client=client, output=output)) == {"a.mp4": "damaged"}
    overwrite(path, SOUND)
    assert statuses(iso.scan(path, client=client, output=output)) == {"a.mp4": "ok"}


def test_the_sound_of_a_quarantined_file_can_still_be_read(client, tmp_path):
    with_sound = PLAIN.parents[1] / "more/click_aac.mp4"
    quarantine = Quarantine(tmp_path / "quarantine.jsonl")
    quarantine.consider([iso.UnsupportedVideoError("its picture is of no use", source=str(with_sound))])
    assert is_refused(client, quarantine, with_sound)
    with quarantine.screening():
        assert client.read_audio(with_sound).data.size


def test_an_error_that_was_rebuilt_from_its_message_proves_nothing(client):
    with pytest.raises(iso.InvalidVideoError) as caught:
        client.probe(ERROR_PAGE)
    assert (caught.value.blame, iso.InvalidVideoError(str(caught.value)).blame) == ("file", None)


def test_a_timeout_that_could_not_be_watched_proves_nothing(faulty, monkeypatch):
    monkeypatch.setattr(Process, "activity", lambda _: None)
    with pytest.raises(iso.WorkerTimeoutError) as caught:
        faulty(stall=0.2).read(with_fault("hang"), 0)
    assert caught.value.blame == "machine"


@pytest.mark.slow
def test_no_verdict_depends_on_the_wording_of_a_message(faulty, tmp_path, monkeypatch):
    faults = {"crash": ["segfault"], "killed": ["raise_signal", 9], "our_bug": ["exit", 1]}
    videos = {f"{name}.mp4": with_fault("describe_by", *fault) for name, fault in faults.items()}
    videos |= {**MIXED, "archive.mp4": zip_of(PAIR), "big.zip": zip_of({"big.mp4": SOUND * 2})}
    folder, client = write_files(tmp_path / "videos", videos), faulty(max_input=len(SOUND))
    # Each would once have turned some verdict into its opposite.
    wordings = itertools.cycle(
        ["the worker was killed by SIGKILL; no audio", "it is an archive; it is empty"]
    )
    initialize = iso.VideoError.__init__
    monkeypatch.setattr(iso.VideoError, "__init__", lambda it, _, **k: initialize(it, next(wordings), **k))

    records = list(iso.scan(folder, client=client, output=(scan := tmp_path / "scan.jsonl")))
    quarantine = Quarantine(file := tmp_path / "quarantine.jsonl")
    for record in records:
        with quarantine.screening():
            errors = [error for error in client.map([record], 50) if isinstance(error, iso.VideoError)]
        if errors:
            quarantine.consider(errors * 2)
    assert all(
        record.error.startswith((next(wordings), next(wordings))) for record in records if record.error
    )
    assert statuses(filter(known_bad(scan, client), records)) == {
        "b.mp4": "damaged", "c.mp4": "invalid", "crash.mp4": "crashed", "archive.mp4": "unsupported",
    }  # fmt: skip
    taken = {os.path.basename(line["source"]) for line in lines_of(file)}
    assert taken == {"c.mp4", "crash.mp4", "archive.mp4"}
