import threading

import pytest

import isolated_decode as iso
from isolated_decode.corpus.scan_file import known_bad

from ..support.servers import sampled_etag, web_server
from ..support.videos import numbers
from .support import MIXED, MIXED_STATUSES, SOUND, ZEROED, statuses, tar_of


@pytest.fixture
def web():
    with web_server(MIXED) as server:
        yield server


@pytest.fixture
def scan(client, web, output):
    def run(*names):
        web.downloads.clear()
        return statuses(
            iso.scan([f"{web.url}/{name}" for name in names or MIXED], client=client, output=output)
        )

    return run


@pytest.mark.parametrize("fault", [503, 429, 403, 404, "hang up", "cut", "cut, with no length", "stall"])
@pytest.mark.one_in(3)
def test_a_network_error_is_unreadable_and_is_tried_again(scan, web, output, monkeypatch, fault):
    if fault == "stall":
        monkeypatch.setattr("isolated_decode.sources.remote.filesystems._SILENT_SECONDS", 1)
        monkeypatch.setattr("isolated_decode.sources.remote.calls._TRIES", 1)
    web.faults["a.mp4"] = fault
    assert scan() == statuses(iso.load_scan(output)) == MIXED_STATUSES | {"a.mp4": "unreadable"}
    web.faults.clear()
    assert scan() == statuses(iso.load_scan(output)) == MIXED_STATUSES
    assert web.downloads == ["a.mp4"]


def test_an_outage_does_not_wipe_out_what_is_known(scan, web, output):
    scan()
    web.faults.update(dict.fromkeys(MIXED, 503))
    assert set(scan().values()) == {"unreadable"}
    assert statuses(iso.load_scan(output)) == MIXED_STATUSES


@pytest.mark.parametrize("fault", [503, "cut"])
@pytest.mark.parametrize("again", [{"depth": "decode"}, {"depth": "packets", "retry": ["damaged"]}])
def test_an_outage_spares_a_verdict_that_was_to_be_checked_again(client, web, output, fault, again):
    url = f"{web.url}/b.mp4"
    known = list(iso.scan(url, client=client, output=output, depth="packets"))
    web.faults["b.mp4"] = fault
    assert statuses(iso.scan(url, client=client, output=output, **again)) == {"b.mp4": "unreadable"}
    assert iso.load_scan(output) == known


def test_a_verdict_goes_with_its_file(scan, web, output):
    scan()
    web.files["b.mp4"], web.faults["b.mp4"] = SOUND, "cut"
    del web.files["c.mp4"]
    scan()
    assert statuses(iso.load_scan(output)) == {"a.mp4": "ok", "b.mp4": "unreadable", "c.mp4": "unreadable"}


def test_a_changed_or_undated_file_is_fetched_again(scan, web):
    scan()
    for web.modified in (1_800_000_000, None, None):
        scan()
        assert sorted(web.downloads) == list(MIXED)


def test_a_password_stays_out_of_the_scan_file(client, web, output):
    web.faults["a.mp4"] = 503
    urls = [f"{web.url.replace('//', '//me:hunter2@')}/{name}?v=1" for name in MIXED]
    list(iso.scan(urls, client=client, output=output))
    assert b"hunter2" not in output.read_bytes()
    is_bad = known_bad(output)
    assert list(map(is_bad, urls)) == [False, True, True]
    web.files["b.mp4"] = SOUND
    assert not is_bad(urls[1])


def test_a_list_and_a_tar_on_a_server(scan, web):
    web.files["0.tar"] = tar_of(*((f"in/{name}", content) for name, content in MIXED.items()))
    web.files["list.txt"] = b"a.mp4\n0.tar\n"
    assert scan("list.txt") == {"a.mp4": "ok", "in/a.mp4": "ok", "in/b.mp4": "damaged", "in/c.mp4": "invalid"}


def test_a_folder_by_its_index_page(client, web):
    web.files = {
        "v/": b'<a href="?C=N">Name</a> <a href="../">Up</a> <a href="a.mp4">a</a> <a href="sub/">sub</a>',
        "v/sub/": b'<a href="../">Up</a> <a href="./">Here</a> <a href="b.mp4">b</a>',
        "v/a.mp4": SOUND,
        "v/sub/b.mp4": SOUND,
    }
    assert statuses(iso.scan(f"{web.url}/v/", client=client)) == {"a.mp4": "ok", "b.mp4": "ok"}


def test_links_as_other_servers_spell_them(client, web):
    web.files = {
        "v/": b'<a href="./a.mp4">a</a> <a href="Q&amp;A.mp4">b</a> <a href="./s/">s</a>',
        "v/s/": b'<a href="./../">Up</a> <a href="./c.mp4">c</a> <a href="c.mp4">c</a>',
        "list.txt": f"{web.url}/v/\n".encode(),
        **dict.fromkeys(["v/a.mp4", "v/Q&A.mp4", "v/s/c.mp4"], SOUND),
    }
    for name in ("v/", "list.txt"):
        found = statuses(iso.scan(f"{web.url}/{name}", client=client))
        assert found == dict.fromkeys(["a.mp4", "Q&A.mp4", "c.mp4"], "ok")


@pytest.mark.parametrize("fault", [503, "cut", "cut, with no length", "no ranges"])
def test_a_tar_that_cannot_be_fetched_is_not_blamed(scan, web, output, fault):
    web.files["0.tar"], web.faults["0.tar"] = tar_of(*MIXED.items()), fault
    assert set(scan("0.tar").values()) == {"unreadable"}
    web.faults.clear()
    assert scan("0.tar") == statuses(iso.load_scan(output)) == MIXED_STATUSES


def test_an_etag_is_a_version(scan, web):
    web.modified, web.etag = None, sampled_etag
    scan()
    web.files["b.mp4"] = SOUND
    assert scan() == MIXED_STATUSES | {"b.mp4": "ok"}
    assert web.downloads == ["b.mp4"]


def test_an_etag_overrules_the_time(scan, web):
    web.etag = sampled_etag
    scan()
    web.modified += 60
    scan()
    assert web.downloads == []
    web.etag = lambda content: '"another"'
    scan()
    assert sorted(web.downloads) == list(MIXED)


@pytest.mark.parametrize("downloads", [1, 9])
def test_downloads_bounds_and_raises_the_number_at_once(client, web, downloads):
    web.files = {f"{number}.mp4": SOUND for number in range(downloads + 2)}
    all_there = threading.Barrier(downloads)

    def wait_for_the_others():
        all_there.wait(20)

    for name in list(web.files)[:downloads]:
        web.faults[name] = [wait_for_the_others]
    web.latency = 0.02
    urls = [f"{web.url}/{name}" for name in web.files]
    assert {record.status for record in iso.scan(urls, client=client, downloads=downloads)} == {"ok"}
    assert web.most_at_once == downloads


def test_a_passing_failure_leaves_no_trace(scan, web):
    web.faults.update({name: [503, 503, None, "cut"] for name in MIXED})
    assert scan() == MIXED_STATUSES


def test_a_record_of_a_remote_member_is_a_source(client, web):
    web.files["0.tar"] = tar_of(*MIXED.items())
    (good,) = (record for record in iso.scan(f"{web.url}/0.tar", client=client) if record.status == "ok")
    for source in (good, f"{web.url}/0.tar::a.mp4"):
        assert numbers(client.read(source, [7]).data) == [7]
    web.files["0.tar"] = tar_of(("first.mp4", ZEROED), *MIXED.items())
    assert numbers(client.read(good, [50]).data) == [50]
