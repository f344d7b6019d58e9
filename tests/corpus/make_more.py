"""Build further kinds of video, and sound files with a click. Needs the ffmpeg command.

Usage: python -m tests.corpus.make_more
"""

import tempfile
from pathlib import Path

from . import MORE
from .make_corpus import (
    FASTSTART,
    TONE,
    VP9,
    X264,
    X265,
    drop_leading_ts_packets,
    edit,
    edit_list,
    encode,
    ffmpeg,
    join,
    quote,
    remux,
    two_pass,
)

FRAMES = range(50)
CLICK_FRAME = 30
HEVC = f"{X265}:open-gop=1 -pix_fmt yuv420p"
OPEN_GOP = f"{X264} -x264-params open-gop=1:keyint=15"
MPEG = "-q:v 16 -g 12 -bf 2"
CLICK = f"-f lavfi -i \"aevalsrc='if(eq(n,{CLICK_FRAME * 1920}),0.9,0)':s=48000:d=2\""
ENCRYPTION = f"-encryption_scheme cenc-aes-ctr -encryption_key {'11' * 16} -encryption_kid {'22' * 16}"


def clip(options, values=FRAMES, size=(96, 64)):
    return encode(options, values=values, size=size)


def halves(first, second, second_size=(96, 64)):
    return clip(first, FRAMES[:25]), clip(second, FRAMES[25:], second_size)


def concatenate(*builders):
    """Join files as ffmpeg's concat demuxer does, without encoding them again."""

    def build(path):
        with tempfile.TemporaryDirectory() as folder:
            names = [f"{number}{path.suffix}" for number in range(len(builders))]
            for name, builder in zip(names, builders, strict=True):
                builder(Path(folder, name))
            Path(folder, "list").write_text("".join(f"file '{name}'\n" for name in names))
            ffmpeg(f"-f concat -i {quote(Path(folder, 'list'))} -c copy -fflags +bitexact {quote(path)}")

    return build


# Each shows consecutive numbers.
KINDS = {
    # Phones and cameras
    "old_phone.3gp": clip("-c:v h263 -q:v 16 -g 12", size=(128, 96)),
    "camcorder_interlaced.m2ts": clip(f"{TONE} {X264} -flags +ildct+ilme -c:a ac3 -b:a 32k -shortest -mpegts_m2ts_mode 1"),
    "baseline.mp4": clip(f"{X264} -profile:v baseline -bf 0"),
    "negative_offsets.mp4": clip(f"{X264} -movflags +negative_cts_offsets"),
    "h264_422_10bit.mp4": clip(f"{X264} -pix_fmt yuv422p10le"),
    "full_range.mp4": clip(f"{X264} -pix_fmt yuvj420p"),
    "grey.mp4": clip(f"{X265} -pix_fmt gray"),
    "prores.mov": clip("-c:v prores_ks -profile:v 0 -q:v 30", FRAMES[30:]),
    "security_camera.hevc": clip(HEVC),
    "hevc_temporal_layers.mp4": clip(f"{X265}:temporal-layers=1 -pix_fmt yuv420p {FASTSTART}"),
    "hevc_decodable_leading.mp4": clip(f"{X265}:open-gop=0:radl=2:min-keyint=24 -pix_fmt yuv420p"),
    "width_170.mp4": clip(X264, size=(170, 126)),
    # Browsers, screen recorders and streams
    "browser_h264.webm": clip(f"{X264} -bf 0 -profile:v baseline -f matroska -live 1"),
    "vp9_size_change.webm": concatenate(*halves(VP9, VP9, (48, 32))),
    "vp9.mp4": two_pass(f"{VP9} -g 24 -auto-alt-ref 1 -lag-in-frames 25 -frames:v 50 {FASTSTART}"),
    "av1.webm": clip("-c:v libaom-av1 -pix_fmt yuv420p -cpu-used 8 -crf 40 -g 24"),
    "av1_forward_keyframes.mkv": clip("-c:v libaom-av1 -pix_fmt yuv420p -cpu-used 8 -crf 40 -g 17 -aom-params fwd-kf-dist=16:enable-keyframe-filtering=2"),
    "av1_hierarchy.mp4": clip("-c:v libsvtav1 -pix_fmt yuv420p -preset 10 -crf 40 -g 33"),
    "av1_screen_content.mkv": clip("-c:v libsvtav1 -pix_fmt yuv420p -preset 8 -crf 40 -g 33 -svtav1-params scm=1"),
    "av1_rav1e.mp4": clip("-c:v librav1e -pix_fmt yuv420p -speed 10 -qp 120 -g 24"),
    "screen_rgb.mkv": clip("-c:v libx264rgb -crf 32 -g 12"),
    "screen_palette.avi": clip("-c:v zmbv -keyint_min 6 -pix_fmt pal8", FRAMES[35:]),
    "animation.gif": clip("", FRAMES[35:]),
    "dash_segments.mp4": clip(f"{X264} -movflags +dash+global_sidx+negative_cts_offsets -frag_duration 300000"),
    "stream_longer_audio.flv": clip(f"{TONE} {X264} -c:a aac -b:a 16k"),
    "clock_wraps.ts": clip(f"{X264} -output_ts_offset 95441.5"),
    "open_gop_joined_late.ts": edit(clip(OPEN_GOP), drop_leading_ts_packets),
    "hevc_two_recordings.ts": join(*halves(HEVC, HEVC)),
    # Edited without encoding again
    "hevc_cut.mkv": remux(clip(HEVC), ".mp4", before="-ss 1.2"),
    "open_gop_trim.mp4": remux(clip(OPEN_GOP), ".mp4", before="-ss 0.7"),
    "two_encodes.mp4": concatenate(*halves(X264, f"{X264} -profile:v main -coder 0 -crf 33 -refs 1")),
    "hevc_gains_b_frames.ts": join(*halves(f"{X265}:bframes=0 -pix_fmt yuv420p", f"{HEVC} -output_ts_offset 1")),
    "adjoining_edits.mp4": edit(clip(f"{X264} -bf 0"), edit_list(range(30), range(30, 50))),
    "adjoining_edits_open_gop.mp4": edit(clip(OPEN_GOP), edit_list(range(25), range(25, 50))),
    "h264_without_display_order.mp4": remux(clip(X264), ".h264", after="-use_editlist 0"),
    "hevc_without_display_order.mp4": remux(clip(HEVC), ".hevc", after="-use_editlist 0"),
    "xvid_packed.mkv": remux(clip("-c:v libxvid -q:v 16 -g 12 -bf 1", range(56)), ".avi", before="-fflags +genpts", after="-frames:v 49"),
    # Old data sets
    "opencv_mp4v.mp4": clip("-c:v mpeg4 -q:v 16 -g 12"),
    "mpeg4_bframes.avi": clip(f"-c:v mpeg4 {MPEG}"),
    "mpeg1.mpg": clip(f"-c:v mpeg1video {MPEG}"),
    "mpeg2.mkv": clip(f"-c:v mpeg2video {MPEG}"),
    "divx3.avi": clip("-c:v msmpeg4 -q:v 16 -g 12"),
    "windows_media.wmv": clip("-c:v wmv2 -q:v 16 -g 12"),
    "sorenson.flv": clip("-c:v flv -q:v 16 -g 12"),
    "theora.ogv": clip("-c:v libtheora -q:v 3 -g 12"),
    "cinepak.avi": clip("-c:v cinepak -g 6", FRAMES[38:]),
    "one_frame.mp4": clip(X264, FRAMES[49:]),
}  # fmt: skip

OTHERS = {
    "click_aac.mp4": clip(f"{CLICK} {X264} -c:a aac"),
    "click_opus.webm": clip(f"{CLICK} {VP9} -c:a libopus"),
    "click_aac.ts": clip(f"{CLICK} {X264} -c:a aac"),
    "slide_show.flv": encode("-c:v flv", values=range(3), size=(96, 64), rate="1/4"),
    "untagged_then_bt709.mp4": concatenate(
        *halves(X264, f"-vf scale=out_color_matrix=bt709 {X264} -colorspace bt709")
    ),
    "encrypted.mp4": clip(f"{X264} {ENCRYPTION}", FRAMES[:3]),
}

if __name__ == "__main__":
    MORE.mkdir(exist_ok=True)
    for name, build in (KINDS | OTHERS).items():
        build(MORE / name)
