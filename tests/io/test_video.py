"""A video that is read and written again looks, sounds and lasts as it did."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

av = pytest.importorskip("av")

from tests.clips import BEEP, beep_time, decoded, rgb, save_clip, scene  # noqa: E402
from tests.files import picture  # noqa: E402
from torchsal.io import store  # noqa: E402
from torchsal.io.video import pixels  # noqa: E402
from torchsal.io.video.read import Video, VideoError  # noqa: E402
from torchsal.io.video.write import CONTAINERS, write_video  # noqa: E402
from torchsal.io.writers import Movie  # noqa: E402

HLG, PQ = 18, 16


def copied(source, suffix=".mp4"):
    video, out = Video(source), source.with_name(f"out{suffix}")
    with store.scratch(out.parent) as file:
        write_video(file, suffix, video, video.frames())
        store.save(out, file, Movie(CONTAINERS[suffix].is_matroska))
    return out


@pytest.mark.parametrize("suffix", CONTAINERS)
def test_times_and_every_sound_track_are_kept_but_not_the_place(tmp_path, suffix):
    times = [200, 240, 250, 400, 433, 1900, 1940, 2600]
    sounds = ("aac", 100), ("pcm_s16le", 0), ("libopus", 300), ("flac", 50)
    source = save_clip(tmp_path / "in.mkv", times=times, sounds=sounds)
    out = copied(source, suffix)
    assert [round(1000 * frame.time) for frame in decoded(out)] == times
    for track in range(len(sounds)):
        assert beep_time(out, track) == pytest.approx(beep_time(source, track), abs=0.003)
    with av.open(out) as file:
        assert file.metadata["title"] == "A walk" and file.streams.audio[1].language == "fra"
        assert file.duration / av.time_base == pytest.approx(2.64, abs=0.002)
    assert b"48.8577" in source.read_bytes() and b"48.8577" not in out.read_bytes()


def test_sound_that_fits_is_not_encoded_again(tmp_path):
    source = save_clip(tmp_path / "in.mov", sounds=[("aac", 0)])
    with av.open(source) as before, av.open(copied(source)) as after:
        assert list(map(bytes, before.demux(audio=0))) == list(map(bytes, after.demux(audio=0)))


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_joined_recordings_keep_sound_that_overlaps_and_changes_its_channels(tmp_path, suffix):
    parts = (
        save_clip(tmp_path / "part.ts", times=range(x, x + 320, 40), sounds=[("ac3", x)], **y)
        for x, y in ((1000, {}), (1400, {"channels": "stereo"}))
    )
    (source := tmp_path / "in.ts").write_bytes(b"".join(map(Path.read_bytes, parts)))
    with av.open(copied(source, suffix)) as file:
        heard = list(file.decode(audio=0))
    assert sum(x.samples for x in heard) / 48000 == pytest.approx(1.02, abs=0.04)
    assert heard[-1].time == pytest.approx(0.9, abs=0.04)


def test_a_broadcast_starts_at_zero_and_a_bare_stream_gets_times(tmp_path):
    times = range(9000, 9320, 40)
    out = copied(save_clip(tmp_path / "in.ts", times=times, sounds=[("mp2", 9000)]))
    start = decoded(out)[0].time
    assert start < 0.05 and beep_time(out, 0) - start == pytest.approx(BEEP, abs=0.003)
    bare = decoded(copied(save_clip(tmp_path / "in.h264")))
    assert np.diff([frame.time for frame in bare]) == pytest.approx(0.04)


def test_an_avi_with_reordered_frames_stays_even(tmp_path):
    video = Video(save_clip(tmp_path / "in.avi", scene(12), range(12)))
    assert np.ptp(np.diff([frame.pts for frame in video.frames()][:-2])) == 0


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_a_phones_turn_is_applied(tmp_path, quarters, mirrored):
    shape = Fraction(4, 3)
    turn = 90 * quarters, mirrored
    video = Video(save_clip(tmp_path / "in.mov", scene(1), turn=turn, sample_aspect_ratio=shape))
    shown = np.rot90(scene(1), quarters, (1, 2))[:, :, :: -1 if mirrored else 1]
    assert np.abs(rgb(video.frames()) - shown).mean() < 5
    assert video.pixel_aspect == shape ** (-1) ** quarters


@pytest.mark.parametrize(
    ("codec", "layout", "tags", "suffix"),
    [
        ("libx264", "yuv420p", (1, 2, 12, 13), ".mp4"),
        ("libx264", "yuv444p", (6, 1, 6, 6), ".webm"),
        ("libx264", "yuv420p10le", (9, 1, 9, HLG), ".mp4"),
        ("libx264", "yuv420p10le", (9, 1, 9, PQ), ".webm"),
        ("libx264rgb", "rgb24", None, ".mkv"),
    ],
)
def test_colours_are_kept_and_sides_become_even(tmp_path, codec, layout, tags, suffix):
    size = (48, 64) if "420" in layout else (49, 65)
    frames = np.broadcast_to(np.uint8([200, 40, 10]), (2, *size, 3))
    attributes = dict(zip(pixels.BT709, tags or (), strict=False))
    source = save_clip(tmp_path / "in.mkv", frames, codec=codec, layout=layout, **attributes)
    found = decoded(copied(source, suffix))
    assert np.abs(rgb(found) - frames[:, :48, :64]).max() <= 4
    assert attributes.items() <= pixels.tags(found[0]).items()
    assert found[0].format.components[0].bits == (10 if "10" in layout else 8)


@pytest.mark.parametrize(("transfer", "grey", "white"), [(HLG, 0.38, 0.75), (PQ, 0.38, 0.58)])
def test_hdr_is_shown_at_the_levels_of_bt_2408(transfer, grey, white):
    levels = np.repeat(64 + 876 * np.array([0, grey, white, 1]), 16) * np.ones((16, 1))
    frame = av.VideoFrame(64, 16, "yuv420p10le")
    frame.color_trc, frame.colorspace, frame.color_primaries = transfer, 9, 9
    for plane, values in zip(pixels.planes(frame), (levels, 512, 512), strict=True):
        plane[:] = values
    converter = pixels.Converter(frame)
    image = converter.image(frame, (16, 64))
    # Grey is 26 cd/m² and white 203, which is bent down to leave room above it.
    expected = 255 * np.array([0, 26 / 203, 0.5**0.5, 1]) ** (1 / 2.4)
    assert np.abs(image[:, 8, 8::16].numpy() - expected).max() < 4
    assert pixels.tags(converter.frame(image.numpy())) == pixels.BT709


@pytest.mark.parametrize("corner", [(0, 6), (0, 7), (5, 0), (0, 31)])
def test_a_crop_may_start_at_any_pixel(corner):
    down, across = np.mgrid[:48, :64]
    ramps = np.stack([4 * across, 5 * down, 255 - 4 * across], 2).astype(np.uint8)
    frame = av.VideoFrame.from_ndarray(ramps).reformat(format="yuv420p")
    top, left = corner
    expected = av.VideoFrame.from_ndarray(ramps[top : top + 40, left : left + 32])
    found = pixels.cropped(frame, top, left, (40, 32)).to_ndarray().astype(int)
    assert np.abs(found - expected.to_ndarray(format="yuv420p")).mean() < 0.2


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("last.mp4", "libx264", {}),
        ("first.mp4", "libx264", {"movflags": "faststart"}),
        ("fragments.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("in.mkv", "libx264", {}),
        ("live.webm", "libvpx", {"live": "1"}),
        ("in.avi", "libx264", {}),
        ("in.ts", "libx264", {}),
    ],
)
def test_a_truncated_file_is_refused(tmp_path, name, codec, options):
    path = save_clip(tmp_path / name, scene(12), range(12), codec, options=options)
    assert Video(path).length == 12
    whole = path.read_bytes()
    for share in 0.61, 0.83:
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(VideoError, match="truncated"):
            Video(path)


def test_a_download_whose_end_is_still_zeros_is_refused(tmp_path):
    whole = (path := save_clip(tmp_path / "in.mkv")).read_bytes()
    path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    with pytest.raises(VideoError, match="truncated"):
        Video(path)


def test_a_file_with_no_moving_picture_is_refused(tmp_path):
    picture().save(tmp_path / "still.jpg")
    with av.open(tmp_path / "cover.mp3", "w") as file, av.open(tmp_path / "still.jpg") as still:
        sound = file.add_stream("mp3", 48000)
        cover = file.add_stream_from_template(still.streams.video[0])
        packet = next(still.demux())
        packet.stream = cover
        (
            silence := av.AudioFrame.from_ndarray(np.zeros((1, 9600), "i2"), "s16", "mono")
        ).rate = 48000
        file.mux([packet, *sound.encode(silence), *sound.drain()])
    save_clip(tmp_path / "sound.m4a", [], sounds=[("aac", 0)])
    for name, reason in {"cover.mp3": "no picture", "sound.m4a": "no picture"}.items():
        with pytest.raises(VideoError, match=reason):
            Video(tmp_path / name)
    with pytest.raises(VideoError, match="torchsal run"):
        Video(tmp_path / "still.jpg")


def test_a_size_that_changes_is_scaled_and_a_clock_that_goes_back_refused(tmp_path):
    early = save_clip(tmp_path / "a.ts", times=range(1000, 1320, 40)).read_bytes()
    late = save_clip(tmp_path / "b.ts", scene(8, 24, 32), range(3000, 3320, 40)).read_bytes()
    (path := tmp_path / "joined.ts").write_bytes(early + late)
    assert rgb(Video(path).frames()).shape == (16, 48, 64, 3)
    path.write_bytes(late + early)
    with pytest.raises(VideoError, match="clock jumps back"):
        list(Video(path).frames())
