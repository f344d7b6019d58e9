"""Times and kept columns, in lists shaped like those of public data sets."""

import csv
import io

import pytest

from isolated_decode.corpus.lists import copy_without, read_paths, read_rows

TIMES = {"start_column": "start", "end_column": "end"}
SAME = {
    "commas": 'path,start,end,text\na.mp4,1.5,83.25,"A dog, wet"\na.mp4,90,3700,Café\n',
    "clock": 'path,start,end,text\na.mp4,00:00:01.50,1:23.25,"A dog, wet"\na.mp4,0:01:30,01:01:40,Café\n',
    "spreadsheet": "Clips;;;\n\nText;Path;Start;End\nA dog, wet;a.mp4;1,5;83,25\n;;;\nCafé;a.mp4;90;3700\n",
    "subtitles": "path|start|end|text\na.mp4|00:00:01,500|00:01:23,250|A dog, wet\na.mp4|90 s|3.7e3|Café\n",
    "pandas": (
        ',path,start,end,text\n0,a.mp4,0 days 00:00:01.500000,0 days 00:01:23.250000,"A dog, wet"\n'
        "1,a.mp4,0 days 00:01:30,0 days 01:01:40,Café\n"
    ),
    "spaces": "path start end text\na.mp4 1.5 00:01:23.25 A dog, wet\na.mp4  90  3700  Café\n",
    "json": (
        '{"path": "a.mp4", "start": 1.5, "end": "1:23.25", "text": "A dog, wet"}\n'
        '{"text": "Caf\\u00e9", "end": 3700, "start": 90, "path": "a.mp4"}\n'
    ),
}


def rows(content, **options):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return [(row.path, row.label, row.span, *row.kept) for row in read_rows(stream, **options)]


@pytest.mark.parametrize("layout", SAME)
def test_every_layout_gives_the_same_times_and_text(layout):
    assert rows(SAME[layout], keep=["text"], **TIMES) == [
        ("a.mp4", None, (1.5, 83.25), "A dog, wet"),
        ("a.mp4", None, (90, 3700), "Café"),
    ]


@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize("name", ["a b.mp4", "AO8RW"])
def test_without_a_header_columns_are_positions_and_the_one_left_is_the_label(separator, name):
    content = separator.join([name, "0.5", "0:02", "high jump"])
    assert rows(content, start_column=1, end_column=2) == [(name, "high jump", (0.5, 2))]
    assert rows(content, start_column=1, end_column=2, keep=[3]) == [(name, None, (0.5, 2), "high jump")]


def test_a_spreadsheet_of_ids_may_have_a_title_a_total_and_grouped_digits():
    content = "Report;;;\n\nvideo_id;start;end;n\nP01;1,234.5;2.234,5;1\nP02;1\xa0234,5;;2\nTotal;;;3\n"
    assert rows(content, **TIMES) == [("P01", "1", (1234.5, 2234.5)), ("P02", "2", (1234.5, None))]


def test_times_may_follow_a_label_and_a_path_with_spaces_between():
    assert rows("label path start end\nrun a.mp4 0 1\n", **TIMES) == [("a.mp4", "run", (0, 1))]


def test_an_empty_time_is_the_videos_own_start_or_end():
    content = "path,start,end\na.mp4,,\na.mp4,01:00.1,\na.mp4,,2\n"
    assert [row[2] for row in rows(content, **TIMES)] == [(0, None), (60.1, None), (0, 2)]
    assert rows(content, end_column="end")[1:] == [("a.mp4", None, (0, None)), ("a.mp4", None, (0, 2))]


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("5", "5", "its end, '5', is not after its start, '5'"),
        ("", "0", "its end, '0', is not after its start, '0'"),
        ("1,500", "9000", "the comma in '1,500' could mark thousands or a fraction"),
        ("[['0:00:16.300', '0:00:32.566']]", "", ".* is not one time; give each segment its own row"),
        *(
            (odd, "", "'.*' is not a time")
            for odd in ("-1", "nan", "1e999", "00:00:01:12", "0:75", "1:75:00")
        ),
        ("12:00:05 AM", "", "'12:00:05 AM' is not a time"),
    ],
)
def test_a_time_that_could_be_misread_is_an_error(start, end, message):
    with pytest.raises(ValueError, match=f"line 3: {message}"):
        rows(f"path;start;end\na.mp4;0;1\nb.mp4;{start};{end}\n", **TIMES)


@pytest.mark.parametrize("name", ["start_frame", "frame_start", "startMs"])
def test_frames_and_milliseconds_are_not_taken_for_seconds(name):
    content = f"path,{name}\na.mp4,300\n"
    with pytest.raises(ValueError, match="is not in seconds; if it is, pass its position, 1"):
        rows(content, start_column=name)
    assert rows(content, start_column=1) == [("a.mp4", None, (300, None))]


def test_a_caption_keeps_its_paragraphs():
    caption = 'A "dog".  \n\n# Style\n#wet\n;\npath,caption\nb.mp4,slow e\u0301'
    quoted = caption.replace('"', '""')
    content = f'path,caption\na.mp4,"{quoted}\n"  \n\n# A comment\nc.mp4,007\nd.mp4,\n'
    assert [(row[0], row[3]) for row in rows(content, keep=["caption"])] == [
        ("a.mp4", caption + "\n"),
        ("c.mp4", "007"),
        ("d.mp4", ""),
    ]


def test_json_values_keep_their_types():
    content = (
        '{"path": "a.mp4", "cap": ["a", "b"], "fps": 29.97}\n{"fps": null, "cap": "c", "path": "b.mp4"}\n'
    )
    assert [row[3:] for row in rows(content, keep=["fps", "cap"])] == [(29.97, ["a", "b"]), (None, "c")]
    with pytest.raises(ValueError, match="line 3: it has no 'fps', though other lines do"):
        rows(content + '{"path": "c.mp4"}', keep=["fps"])


def test_beside_kept_columns_only_a_usual_name_makes_a_label():
    openvid = "video,caption,aesthetic score,camera motion,fps\na.mp4,A dog,5.4,static,30\n"
    assert rows(openvid, keep=["caption"]) == [("a.mp4", None, None, "A dog")]
    assert rows(openvid, keep=["caption"], label_column="camera motion")[0][1] == "static"
    assert rows("path,class,text\na.mp4,run,x\n", keep=["text"]) == [("a.mp4", "run", None, "x")]
    assert rows("path,class\na.mp4,run\n", keep=["class"]) == [("a.mp4", None, None, "run")]


@pytest.mark.parametrize("label_column", [None, False])
def test_a_caption_is_never_cut_at_a_comma_without_quotes(label_column):
    with pytest.raises(ValueError, match="line 2: it has 3 columns, not 2"):
        rows("path,text\na.mp4,A dog, wet\n", keep=["text"], label_column=label_column)


def test_kept_text_needs_a_clear_encoding():
    with pytest.raises(ValueError, match="line 2: the encoding of its text is unclear"):
        rows("path,text\na.mp4,走路\n".encode("gbk"), keep=["text"])
    text = "Un élève pêche près de la rivière"
    assert rows(f"path,text\na.mp4,{text}\n".encode("cp1252"), keep=["text"])[0][3] == text


CAPTIONS = [
    "\nA dog", "\n", "\r\n\r\nA\r\n", "x\ry", "#wet\ndog", "# A\n// b", "one\nvideo, label\ntwo",
    'say "a"  \nb', ",\n,", "```\nx.mp4;y\n```",
]  # fmt: skip


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("order", [1, -1])
def test_a_row_that_spans_lines_is_read_and_removed_whole(separator, order):
    def saved(table):
        csv.writer(text := io.StringIO(), delimiter=separator).writerows(row[::order] for row in table)
        return text.getvalue().encode()

    for caption in CAPTIONS:
        table = [["text", "path"], [caption, "a.mp4"], ["plain", "b\r.mp4"], [caption, "c.mp4"]]
        found = list(read_rows(io.BytesIO(saved(table)), keep=["text"]))
        assert [[*row.kept, row.path] for row in found] == table[1:]
        for place, row in enumerate(found, 1):
            copy_without(io.BytesIO(saved(table)), [row.extent], out := io.BytesIO(), None)
            assert out.getvalue() == saved(table[:place] + table[place + 1 :])


FRAMES = {"start_frame_column": "a", "end_frame_column": "b"}


def test_frame_numbers_decide_where_a_row_has_them():
    content = 'path,start,end,a,b\nv.mp4,1,2,30,61.0\nv.mp4,1,2,,\nv.mp4,,,,5\nv.mp4,,,"7,000",\n'
    spans = [slice(30, 61), (1, 2), slice(0, 5), slice(7000, None)]
    assert rows(content, **TIMES, **FRAMES) == [("v.mp4", None, span) for span in spans]


@pytest.mark.parametrize(
    ("cells", "message"),
    [("5;5", "the end is exclusive"), *((f"{odd};", "not a frame number") for odd in ("-1", "1.5", "1.000"))],
)
def test_a_frame_number_that_could_be_misread_is_an_error(cells, message):
    with pytest.raises(ValueError, match=f"line 2: .*{message}"):
        rows(f"path;a;b\nv.mp4;{cells}\n", **FRAMES)


def test_a_name_without_an_extension_finds_its_one_video(tmp_path):
    for name in ("P01_01.MP4", "P01_01.json", "v.1.webm", "two.mp4", "two.mkv", "plain", "plain.mp4"):
        (tmp_path / name).touch()
    content = b"video_id\nP01_01\nv.1\ntwo\nplain\nabsent\nno/folder\n"
    found = ("P01_01.MP4", "v.1.webm", "two", "plain", "absent", "no/folder")
    assert list(read_paths(io.BytesIO(content), root=str(tmp_path))) == [f"{tmp_path}/{n}" for n in found]
