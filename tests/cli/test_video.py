"""`torchsal video`: what it writes, and what it leaves alone."""

import errno
import io
import sys
from fractions import Fraction

import numpy as np
import pytest
import torch

import torchsal

av = pytest.importorskip("av")

from tests.clips import decoded, rgb, save_clip, scene  # noqa: E402
from tests.files import contents, invoke, picture  # noqa: E402
from torchsal.io.video import pixels  # noqa: E402


@pytest.fixture
def source(tmp_path):
    return save_clip(tmp_path / "in.mp4", scene(3))


def video(source, name, *options):
    return invoke("video", source, source.with_name(name), *options)


@pytest.mark.parametrize("kind", ["map", "overlay"])
def test_it_writes_what_the_library_gives(tmp_path, device, kind):
    times = [0, 40, 200]
    source = save_clip(tmp_path / "in.mov", scene(3, 96, 128), times, colorspace=1, color_range=2)
    assert video(source, "out.mp4", "--write", kind, "--device", device).exit_code == 0
    frames = torch.from_numpy(rgb(decoded(source))).byte().permute(0, 3, 1, 2)
    maps = torchsal.VideoSaliency()(frames)
    expected = 255 * maps if kind == "map" else torchsal.draw.overlay(frames, maps)
    found = decoded(tmp_path / "out.mp4")
    assert np.abs(rgb(found) - expected.permute(0, 2, 3, 1).numpy()).mean() < 7
    assert [round(1000 * frame.time) for frame in found] == times


def test_at_a_high_rate_maps_are_blended_but_not_across_a_cut(tmp_path):
    other = np.asarray(picture("rocket", 48, 64))
    source = save_clip(tmp_path / "in.mp4", [*scene(12)[::2], *[other] * 4], range(0, 200, 20))
    assert video(source, "out.mp4").exit_code == 0
    frames = torch.from_numpy(rgb(decoded(source))).byte().permute(0, 3, 1, 2)
    (a, b, c), (d, _) = (torchsal.VideoSaliency()(x[::2]) for x in frames.split(6))
    expected = 255 * torch.cat([a, (a + b) / 2, b, (b + c) / 2, c, c, d, d, d, d]).numpy()
    assert np.abs(rgb(decoded(tmp_path / "out.mp4"))[..., 0] - expected).mean((1, 2)).max() < 8


def test_a_crop_has_the_shape_that_is_shown_and_jumps_at_a_cut(tmp_path, device):
    shots = []
    for name, left, color in ("coffee", 8, (255, 0, 0)), ("rocket", 100, (0, 255, 0)):
        shot = np.asarray(picture(name, 72, 128).convert("L").convert("RGB")) // 8 + 110
        shot[26:46, left : left + 16] = color
        shots += [shot] * 6
    source = save_clip(tmp_path / "in.mp4", shots, sample_aspect_ratio=Fraction(5, 4))
    result = video(source, "out.mkv", "--write", "crop", "--aspect", "9:16", "--device", device)
    assert result.exit_code == 0
    found = rgb(decoded(tmp_path / "out.mkv"))
    assert found.shape == (12, 72, 32, 3)
    assert ((np.ptp(found, axis=3) > 128).sum((1, 2)) > 0.9 * 20 * 16).all()
    with av.open(tmp_path / "out.mkv") as file:
        assert file.streams.video[0].sample_aspect_ratio == Fraction(5, 4)


@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
def test_only_its_own_unedited_output_of_the_same_video_is_replaced(tmp_path, source, name):
    out, other = tmp_path / name, save_clip(tmp_path / "other.mp4", scene(1))
    assert "written" in video(source, name).output and "up to date" in video(source, name).output
    assert "written" in video(source, name, "--write", "crop").output
    assert "another video" in video(other, name).output and len(decoded(out)) == 3
    assert video(other, name, "--overwrite").exit_code == 0 and len(decoded(out)) == 1
    assert video(out, name, "--overwrite").exit_code == 2
    ours = out.read_bytes()
    for foreign in source.read_bytes(), ours[:99] + b"edit" + ours[103:], ours + b"more":
        out.write_bytes(foreign)
        result = video(source, name, "--overwrite")
        assert result.exit_code == 1 and "in the way" in result.output
        assert out.read_bytes() == foreign
    assert contents(tmp_path).keys() == {"in.mp4", "other.mp4", name}


def test_nothing_is_in_the_folder_until_the_video_is_whole(tmp_path, source, monkeypatch):
    video(source, "out.mp4", "--write", "crop")
    before, blended, seen = contents(tmp_path), pixels.blended, []

    def interrupted(*arguments):
        seen.append(contents(tmp_path))
        if len(seen) == 3:
            raise KeyboardInterrupt
        return blended(*arguments)

    monkeypatch.setattr(pixels, "blended", interrupted)
    assert video(source, "out.mp4", "--write", "overlay").exit_code == 130
    assert before == seen[-1] == contents(tmp_path)


def test_a_full_disk_is_named(tmp_path, source, monkeypatch):
    class Full(io.BytesIO):
        def write(self, content):
            raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr("torchsal.io.store.scratch", lambda folder: Full())
    result = video(source, "out.mp4")
    assert result.exit_code == 1 and "No space left" in result.output
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("out.png", "OUT must end in one of .mp4"),
        ("in.mp4", "never replaced"),
        ("out.mp4 --aspect 1:1", "needs --write crop"),
        ("out.mp4 --write crop --aspect 0:1", "such as 16:9"),
        ("out.mp4 --write crop --write map", "more than once"),
        ("out.mp4 -m nothing", "nothing"),
        ("out.mp4 --set normalize=false", "normalize=False"),
    ],
)
def test_bad_options_write_nothing(tmp_path, source, arguments, message):
    before, result = contents(tmp_path), video(source, *arguments.split())
    assert result.exit_code == 2 and message in result.output and contents(tmp_path) == before


def test_a_truncated_file_writes_nothing(tmp_path, source):
    source.write_bytes(source.read_bytes()[:900])
    result = invoke("video", source, tmp_path / "new/out.mp4")
    assert result.exit_code == 1 and "in.mp4: it is not a video, or is truncated" in result.output
    assert list(tmp_path.iterdir()) == [source]


def test_without_pyav_it_says_what_to_install(source, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    result = video(source, "out.mp4")
    assert result.exit_code == 1 and 'pip install "av>=' in result.output
