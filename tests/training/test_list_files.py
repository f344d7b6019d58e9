import io
import os
import tracemalloc

import pytest

from isolated_decode.corpus.lists import read_paths, read_rows

ROWS = [("a/one.mp4", "0"), ("b/two words, é.MOV", "12")]
SAME = {
    "spaces": "a/one.mp4 0\nb/two words, é.MOV 12\n",
    "spaces and a header": "path label\na/one.mp4 0\nb/two words, é.MOV 12",
    "quoted": '"a/one.mp4" "0"\n"b/two words, é.MOV"   12\n',
    "tabs and spaces": "a/one.mp4\t0\n  b/two words, é.MOV 12  \n",
    "tabs": "a/one.mp4\t0\nb/two words, é.MOV\t12\n",
    "commas": 'a/one.mp4, 0\n"b/two words, é.MOV", 12\n',
    "semicolons": "sep=;\nFile Name;Class\na/one.mp4;0\n;\nb/two words, é.MOV;12;\n",
    "bars and unknown names": "where|what\na/one.mp4|0\nb/two words, é.MOV|12\n",
    "label first": "0;a/one.mp4\n12;b/two words, é.MOV\n",
    "pandas": ',split,label,video_path\n0,train,0,a/one.mp4\n1,train,12,"b/two words, é.MOV"\n',
    "titles and comments": "My videos\n\npath\tlabel\n# old.mp4\t3\na/one.mp4\t0\nb/two words, é.MOV\t12\n",
    "a title and a total": "My videos;\na/one.mp4;0\nb/two words, é.MOV;12\nTotal;12\n",
    "a title over spaces": "List of videos\na/one.mp4 0\nb/two words, é.MOV 12\n",
    "label first, by the header": "label path\n0 a/one.mp4\n12 b/two words, é.MOV\n",
    "fenced": "```text\n// videos\na/one.mp4 0\nb/two words, é.MOV 12\n```\n",
    "joined files": "path;label\na/one.mp4;0\n\ufeffpath;label\nb/two words, é.MOV;12\n",
    "json": '{"video": "a/one.mp4", "label": 0}\n\n{"label": 12, "video": "b/two words, é.MOV"}\n',
}


def rows(content, **options):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return [row[:2] for row in read_rows(stream, **options)]


@pytest.mark.parametrize("layout", SAME)
def test_every_layout_encoding_and_line_ending_gives_the_same_rows(layout):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
        for ending in ("\n", "\r\n", "\r", "\r\r\n"):
            assert rows(SAME[layout].replace("\n", ending).encode(encoding)) == ROWS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", []),
        ("path,label\n", []),
        (
            "take 1.mp4\n#shorts.mp4\nREADME\n",
            [("take 1.mp4", None), ("#shorts.mp4", None), ("README", None)],
        ),
        ("video path\na, b.mp4\n", [("a, b.mp4", None)]),
        ("/x/a,b/1.mp4\n/x/a,b/2.mp4\n", [("/x/a,b/1.mp4", None), ("/x/a,b/2.mp4", None)]),
        ("[live] a.mp4 1\n", [("[live] a.mp4", "1")]),
        ('"Hi" he said.mp4 1\n', [('"Hi" he said.mp4', "1")]),
        ("a.mp4 playing guitar\nb.mp4\n", [("a.mp4", "playing guitar"), ("b.mp4", None)]),
        ("a.mp4\nb.mp4 1\n", [("a.mp4", None), ("b.mp4", "1")]),
        ("a.mp4,\nb.mp4,1\n", [("a.mp4", None), ("b.mp4", "1")]),
        ("clip one 3\n12345 4\n", [("clip one", "3"), ("12345", "4")]),
        ("video 3\nb.mp4 4\n", [("video", "3"), ("b.mp4", "4")]),
        ("one,3\ntwo,4\n", [("one", "3"), ("two", "4")]),
        ('{"video": "id1", "related": ["b.mp4"], "label": 1}', [("id1", "1")]),
        ("path\tlabel\ns3://b/a.avi, take 2.mp4\t1\n", [("s3://b/a.avi, take 2.mp4", "1")]),
        ("path,label\ns3://b/a.mp4;s3://b/b.mp4,1\n", [("s3://b/a.mp4", "1"), ("s3://b/b.mp4", "1")]),
        ("s3://b/a.mp4?v=1 2\n", [("s3://b/a.mp4?v=1", "2")]),
        ('path,label,note\na.mp4,1,"two\nlines"\nb.mp4,2\n', [("a.mp4", "1"), ("b.mp4", "2")]),
    ],
)
def test_awkward_names_and_rows(content, expected):
    assert rows(content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"run,a.mp4\njump,b.mp4\n", "line 1: ',' could separate columns or be part of the name"),
        (b"a.mp4,1\n\nb, c.mp4,2\n", "line 3: it has 3 columns, not 2"),
        (b"b, c.mp4,2\na.mp4,1\n", "line 1: it is unclear which of .* is the label"),
        (b"path,label\na.mp4,1\n2,b.mp4\n", "line 3: '2' stands where line 2 has its path"),
        (b"path,label\n,1\n", "line 2: it has no path"),
        (b'a.mp4,1\n"b.mp4,2\nc.mp4,3\n', "line 2: its quotes do not pair up"),
        (b"label,youtube_id,time_start\nrun,x1,0\n", "line 2: it is unclear which of .* is the path"),
        (b'{"path": "a.mp4"}\n{"path": "b', "line 2: it is not one whole JSON object"),
        (b'{"path": "a\\u0000.mp4"}', "line 1: its path holds a null character"),
        (b'{"path": "a.mp4"}\n["b.mp4"]', "line 2: it is JSON, but not an object"),
        (b'[["a.mp4", 1]]', "line 1: item 0 of its array is neither a path"),
        (b"PK\x03\x04\x14\0\0\0", "line 1: this is not lines of text"),
        (b"\xff\xfea\0\0\xd8a\0", "line 1: it starts as utf-16"),
    ],
)
def test_what_is_unclear_is_an_error_that_names_file_line_and_cause(tmp_path, content, message):
    (file := tmp_path / "list\x1b.csv").write_bytes(content)
    with pytest.raises(ValueError, match=rf"list\\x1b.csv, {message}"):
        list(read_rows(file))


def test_columns_can_be_named_and_paths_need_no_label_column():
    assert rows("a.mp4,300,7\n", label_column=2) == [("a.mp4", "7")]
    assert rows("id,frames,y\nx1,300,7\n", path_column="id", label_column="Y") == [("x1", "7")]
    assert rows("a b.mp4 300 7\n", label_column=2) == [("a b.mp4", "7")]
    assert list(read_paths(io.BytesIO(b"a.mp4 3 7\nb.mp4 1 2 5\n"))) == ["a.mp4", "b.mp4"]
    with pytest.raises(ValueError, match="there is no column 'kind'"):
        rows("path,label\na.mp4,1\n", label_column="kind")


def test_the_disk_decides_what_backslashes_and_other_encodings_mean(tmp_path):
    names = ["run/a.mp4", "odd\\name.mp4", "café.mp4", "é t.mp4", os.fsdecode(b"raw\xe9.mp4")]
    (tmp_path / "run").mkdir()
    for name in names:
        (tmp_path / name).touch()
    content = b"run\\a.mp4 x\nodd\\name.mp4 x\ncaf\xe9.mp4 x\ne\xcc\x81\xc2\xa0t.mp4 x\nraw\xe9.mp4 x\n"
    assert rows(content, root=str(tmp_path)) == [(str(tmp_path / name), "x") for name in names]


def test_a_pipe_is_read_and_left_open():
    reading, writing = os.pipe()
    os.write(writing, "a.mp4\r\nb.mp4".encode("utf-16"))
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert (list(read_paths(pipe)), pipe.closed) == (["a.mp4", "b.mp4"], False)


@pytest.mark.slow
def test_a_long_list_is_streamed():
    stream = io.BytesIO(b"".join(b"folder/%d.mp4,1\n" % number for number in range(25_000)))
    tracemalloc.start()
    count = sum(1 for _ in read_paths(stream))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < len(stream.getvalue()) / 2) == (25_000, True)


def test_an_accent_saved_as_two_characters_finds_the_file_with_one(tmp_path):
    (tmp_path / "caf\u00e9.mp4").touch()
    (row,) = read_rows(io.BytesIO("cafe\u0301.mp4 3\n".encode()), root=str(tmp_path))
    assert row.path == str(tmp_path / "caf\u00e9.mp4")


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["équitation", "plongée", "course à pied", "pêche"]),
        ("cp1252", ["Fußball", "Übung", "Bogenschießen", "Hürdenlauf"]),
        ("cp1250", ["pływanie", "tańce", "piłka nożna", "łyżwiarstwo"]),
        ("cp1251", ["стрибки", "їзда", "плавання"]),
        ("cp1253", ["τρέξιμο", "κολύμβηση", "χορός"]),
        ("cp949", ["달리기", "수영", "다이빙"]),
        ("cp932", ["サッカー", "水泳", "走る"]),
        ("cp1251", ["ходьба", "прыжки", "танцы"]),
        ("gbk", ["猫", "跳舞", "打篮球", "骑自行车"]),  # The first is valid UTF-8 too.
    ],
)
@pytest.mark.parametrize("ascii_rows", [0, 12_000])
@pytest.mark.one_in(5)
def test_a_code_page_is_detected_and_the_guess_is_shown(caplog, encoding, labels, ascii_rows):
    text = "a.mp4,run\n" * ascii_rows + "".join(f"b.mp4,{label}\n" for label in labels)
    assert [label for _, label in rows(text.encode(encoding))[ascii_rows:]] == labels
    (warning,) = caplog.messages
    assert f"read {labels[0]!r} as " in warning


@pytest.mark.parametrize(
    ("encoding", "label"), [("gbk", "走路"), ("cp1252", "Fußball"), ("cp874", "เต้น"), ("big5", "跳躍踢足球")]
)
def test_an_unclear_encoding_must_be_named_for_labels_only(caplog, encoding, label):
    content = f"a.mp4,{label}\n".encode(encoding)
    with pytest.raises(ValueError, match=r"line 1: .* encoding="):
        rows(content)
    assert rows(content, encoding=encoding) == [("a.mp4", label)]
    assert rows(content, label_column=False) == [("a.mp4", None)]
    assert not caplog.messages


def test_utf_8_stays_as_it_is_beside_a_code_page():
    labels = ["ходьба", "прыжки", "танцы"]
    text = "".join(f"a.mp4,{label}\n" for label in labels)
    assert [label for _, label in rows(text.encode() + text.encode("cp1251"))] == 2 * labels


def test_an_error_holds_no_signature():
    with pytest.raises(ValueError, match="it is unclear") as caught:
        rows("https://example.test/a.mp4?Signature=hidden,1,2\n")
    assert "hidden" not in str(caught.value)


def test_a_wrong_encoding_is_an_error():
    with pytest.raises(ValueError, match=r"line 2: .* encoding="):
        rows(b"a.mp4,tea\nb.mp4,th\xe9\n", encoding="utf-8")
    for name in ("klingon", "hex", ""):
        with pytest.raises(ValueError, match="encoding must be"):
            rows("a.mp4\n", encoding=name)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("label,video\n#dance,vid001\nrun,vid002\n", [("vid001", "#dance"), ("vid002", "run")]),
        ("label video\n#dance vid001\n", [("vid001", "#dance")]),
        ("#dance,vid001\n#run,vid002\n", [("#dance", "vid001"), ("#run", "vid002")]),
        ("#one 1\n#some comment\ntwo 2\n", [("#one", "1"), ("two", "2")]),
        ("#made,today\npath,label\none,1\n#path,label\n#comment\n", [("one", "1")]),
        ("#where,what\na.mp4,1\n#more videos, sorted\nb.mp4,2\n", [("a.mp4", "1"), ("b.mp4", "2")]),
        ("#only a comment\n", []),
        ("video_id,split\nvid001,train\n", [("vid001", "train")]),
        ("Report\n\nvideo_id,split\nvid001,train\n", [("vid001", "train")]),
        ("video_id split\na.mp4 train\n", [("a.mp4", "train")]),
        ("video_id\nvid001\n", [("vid001", None)]),
        ('{"path": "a.mp4"}\n{"path": "b.mp4", "label": 1}\n', [("a.mp4", None), ("b.mp4", "1")]),
        (
            '{"path": "a.mp4", "y": 0}\n{"note": "", "path": "b.mp4", "y": 1}\n',
            [("a.mp4", "0"), ("b.mp4", "1")],
        ),
    ],
)
def test_rows_comments_and_headers_are_told_apart(content, expected):
    assert rows(content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("one,1\n#hip hop,2\n", "line 2: it could be a comment"),
        ("youtube_id,subset\nx1,train\n", "line 2: it is unclear which .* is the path"),
        (
            '{"path": "a.mp4", "id": 7}\n' * 200 + '{"path": "b.mp4", "label": 1}\n',
            "line 1: it has no 'label'",
        ),
        ('{"name": "a"}\n{"name": "b", "path": "b.mp4"}\n', "line 1: it has no 'path'"),
    ],
    ids=["hashtag", "header", "label key", "path key"],
)
def test_a_row_that_could_be_misread_is_an_error(content, message):
    with pytest.raises(ValueError, match=message):
        rows(content)


def test_utf_16_may_begin_with_any_character():
    assert rows("😀.mp4 1".encode("utf-16")) == [("😀.mp4", "1")]
