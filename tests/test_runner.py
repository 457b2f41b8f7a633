"""What `torchsal run` does to folders: naming, resuming, failing and being stopped."""

import errno
import os
import signal
import sqlite3
import time
from pathlib import Path
from unittest import mock

import pytest
import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import torchsal
from tests.files import PLAIN, TORCHRUN, TORCHSAL, contents, fill, launch, run
from tests.pictures import NAMES, photograph
from torchsal.batching import bundle
from torchsal.runner import inputs, store
from torchsal.runner.job import Job, run_job
from torchsal.runner.render import GreyMap

LOG = "torchsal-failures.log"


@pytest.fixture
def source(tmp_path):
    return fill(tmp_path / "in", "a.jpg", "b.jpg", "sub/c.png")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def counts(result):
    """Written, up to date and failed."""
    summary = result.stdout.rpartition(": ")[2]
    return tuple(int(part.split()[0]) for part in summary.split(", "))


def logged(path):
    return dict(line.split("\t") for line in path.read_text("utf-8").splitlines()[1:])


@pytest.mark.parametrize("workers", [0, 3])
def test_each_image_gets_its_own_map(tmp_path, out, workers):
    names = {
        "a/x.jpg": "a/x.jpg.png",
        "a/x.png": "a/x.png.png",
        "a/x.jpg.png": "a/x.jpg.png.png",
        "b/x.jpg": "b/x.png",
        "é t/A B.JPG": "é t/A B.png",
    }
    source = fill(tmp_path / "in", *names, "._x.jpg", "__MACOSX/x.jpg")
    assert run(source, out, "--workers", workers, "--batch-size", 2).exit_code == 0
    assert set(contents(out)) == set(names.values())
    for image, output in names.items():
        expected = torchsal.MultiscalePCA(backend="torch")(torchsal.io.read_image(source / image))
        assert (torchsal.io.read_image(out / output) - 255 * expected).abs().max() < 0.8


def test_bad_files_are_named_and_the_rest_are_written(source, out):
    (source / "cut.jpg").write_bytes((source / "a.jpg").read_bytes()[:900])
    (source / "empty\n.jpg").touch()
    (source / "dangling.jpg").symlink_to("nowhere")
    os.mkfifo(source / "pipe.jpg")
    result = run(source, out)
    bad = {"cut.jpg", "empty\\n.jpg", "dangling.jpg", "pipe.jpg"}
    assert result.exit_code == 1 and all(name in result.stderr for name in bad)
    assert set(contents(out)) == {"a.png", "b.png", "sub/c.png", LOG}
    assert set(logged(out / LOG)) == bad


def test_an_output_that_cannot_be_written_is_named(source, out):
    out.mkdir()
    (out / "sub").write_text("mine")
    assert counts(run(source, out)) == (2, 0, 1)
    assert str(out / "sub") in logged(out / LOG)["sub/c.png"]


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "Stopped: interrupted"),
        (sqlite3.OperationalError("database or disk is full"), 1, "temporary folder: database or"),
    ],
)
def test_a_job_ends_cleanly_while_it_lists(source, out, monkeypatch, error, status, message):
    monkeypatch.setattr(inputs, "is_output", mock.Mock(side_effect=error))
    result = run(source, out)
    assert result.exit_code == status and message in result.stderr


def test_the_log_goes_with_the_last_failure_and_spares_a_users_file(source, out):
    out.mkdir()
    (out / LOG).write_text("mine")
    (source / "empty.jpg").touch()
    assert "torchsal-failures.2.log" in run(source, out).stderr
    assert set(logged(out / "torchsal-failures.2.log")) == {"empty.jpg"}
    (source / "empty.jpg").unlink()
    assert run(source, out).exit_code == 0
    assert [path.read_text() for path in out.glob("*.log")] == ["mine"]


def test_a_folder_without_images_is_an_error(tmp_path, out):
    result = run(tmp_path, out)
    assert result.exit_code == 1 and "found no images" in result.stderr


def test_out_may_be_in_and_no_users_file_is_replaced(tmp_path):
    before = contents(fill(tmp_path, "x.jpg", "x.png", "y.jpg", "alone.png"))
    assert counts(run(tmp_path, tmp_path)) == (3, 0, 1)
    assert counts(run(tmp_path, tmp_path, "--center-prior")) == (3, 0, 1)
    after = contents(tmp_path)
    assert before.items() <= after.items()
    assert after.keys() - before.keys() == {"x.jpg.png", "x.png.png", "y.png", LOG}
    assert "in the way" in logged(tmp_path / LOG)["alone.png"]


def test_an_output_given_as_the_input_is_not_replaced(source, out):
    run(source, out)
    before = (out / "a.png").read_bytes()
    assert counts(run(out / "a.png", out)) == (0, 0, 1)
    assert (out / "a.png").read_bytes() == before


def test_a_retouched_output_is_the_users(source, out):
    run(source, out)
    with Image.open(out / "a.png") as image:
        chunks = PngInfo()
        chunks.add_text("torchsal", image.info["torchsal"])
        image.rotate(180).save(out / "a.png", pnginfo=chunks)
    before = (out / "a.png").read_bytes()
    assert counts(run(source, out, "--center-prior")) == (2, 0, 1)
    assert (out / "a.png").read_bytes() == before


def test_outputs_inside_in_are_not_inputs(source):
    assert counts(run(source, source / "maps")) == (3, 0, 0)
    assert counts(run(source, source / "maps")) == (0, 3, 0)
    assert counts(run(source, source / "cutouts", "--write", "cutout")) == (3, 0, 0)


@pytest.mark.parametrize(
    "change",
    [
        ["-m", "center"],
        ["--set", "whiten=false"],
        ["--blur", "0.04"],
        ["--center-prior"],
        ["--write", "crop"],
        ["--output-size", "32"],
    ],
)
def test_other_settings_remake_every_output(source, out, tmp_path, change):
    run(source, out)
    assert counts(run(source, out, *change)) == (3, 0, 0)
    run(source, tmp_path / "fresh", *change)
    assert contents(out) == contents(tmp_path / "fresh")


def test_only_what_changed_is_remade(source, out):
    run(source, out)
    assert counts(run(source, out, "--set", "num_components=4", "--batch-size", 1)) == (0, 3, 0)
    fill(source, "b.jpg")
    os.truncate(out / "a.png", (out / "a.png").stat().st_size - 100)
    assert counts(run(source, out)) == (2, 1, 0)


def test_a_stale_map_goes_when_its_image_fails_or_its_name_changes(source, out):
    run(source, out)
    (source / "a.jpg").write_bytes(b"")
    run(fill(source, "b.bmp"), out)
    assert set(contents(out)) == {"b.jpg.png", "b.bmp.png", "sub/c.png", LOG}


def test_a_missing_image_keeps_its_map_until_the_settings_change(source, out):
    run(source, out)
    (source / "a.jpg").unlink()
    assert counts(run(source, out, "--files", "-", input="a.jpg")) == (0, 0, 1)
    assert (out / "a.png").exists()
    run(source, out, "--files", "-", "--center-prior", input="a.jpg")
    assert not (out / "a.png").exists()


def test_a_list_picks_files_and_cannot_leave_the_folders(source, out, tmp_path):
    outside = fill(tmp_path, "in2/z.jpg") / "in2/z.jpg"
    refused = ["../in2/z.jpg", str(outside), "sub/../..", ".", "missing.jpg"]
    lines = ["a.jpg", "", "./a.jpg", str(source / "sub/c.png"), *refused]
    (tmp_path / "list").write_text("\r\n".join(lines), encoding="utf-8-sig")
    before = contents(tmp_path)
    assert counts(run(source, out, "--files", tmp_path / "list")) == (2, 0, 5)
    assert contents(tmp_path).keys() - before.keys() == {"out/a.png", "out/sub/c.png", f"out/{LOG}"}
    assert set(logged(out / LOG)) == set(refused)


def test_a_full_disk_stops_the_job_cleanly(source, out, monkeypatch):
    def write_some(picture, path, mark):
        path.write_bytes(b"\x89PNG")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    threads = torch.get_num_threads()
    monkeypatch.setattr(store, "write_marked", write_some)
    result = run(source, out)
    assert result.exit_code == 1 and "No space left" in result.stderr
    assert not contents(out) and torch.get_num_threads() == threads


def test_a_restart_removes_what_a_kill_left(source, out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", lambda *_: None)
        run(source, out)
    assert len(list(out.rglob(".*.tmp"))) == 3
    (source / "a.jpg").write_bytes(b"")
    run(source, out)
    assert set(contents(out)) == {"b.png", "sub/c.png", LOG}


def test_an_image_too_large_for_the_device_fails_alone(source, out, device):
    class Frugal(torch.nn.Module):
        def forward(self, images):
            if isinstance(images, list):
                return list(map(self, images))
            if images.numel() > 3 * 48 * 64:
                raise torch.OutOfMemoryError("out of memory")
            return images[:, :1] / 255

    Image.new("RGB", (100, 100)).save(source / "large.jpg")
    report = run_job(Job(Frugal(), GreyMap(), torch.empty(0, device=device).device), source, out)
    assert (report.written, report.failures) == (3, [("large.jpg", "out of memory")])


def test_a_job_that_is_interrupted_and_killed_ends_like_an_undisturbed_one(tmp_path, out):
    source = fill(tmp_path / "in", *(f"{number}.jpg" for number in range(200)))
    options = ("--batch-size", 1, "--workers", 2, "--set", "patch_sizes=12")

    def stop(how):
        done = len(list(out.glob("*.png")))
        # A test run in the background would pass on its deafness to Ctrl-C.
        hearing = signal.signal(signal.SIGINT, signal.default_int_handler)
        process = launch(*TORCHSAL, "run", source, out, *PLAIN, *options)
        signal.signal(signal.SIGINT, hearing)
        while process.poll() is None and len(list(out.glob("*.png"))) < done + 3:
            time.sleep(0.002)
        process.send_signal(how)
        return process.communicate()[0], process.returncode

    output, status = stop(signal.SIGINT)
    assert status == 130 and "Stopped: interrupted" in output and not list(out.glob(".*"))
    assert stop(signal.SIGKILL)[1] == -signal.SIGKILL
    written, kept, _ = counts(run(source, out, *options))
    assert written and kept >= 6
    run(source, tmp_path / "undisturbed", *options)
    assert contents(out) == contents(tmp_path / "undisturbed")


def test_two_ranks_write_what_one_process_does(tmp_path, out):
    source = fill(tmp_path / "in", "0.jpg", "2.jpg", "2.png", "a/3.jpg", "a/4.jpg", "b/5.jpg")
    (source / "1.jpg").write_bytes(b"not an image")  # The second rank's first file.
    arguments = ("run", source, out, *PLAIN, "--batch-size", 1)
    process = launch(*TORCHRUN, "--nproc-per-node=2", "-m", "torchsal", *arguments)
    run(source, tmp_path / "alone", "--batch-size", 1)
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 1
    assert output.count("6 written, 0 up to date, 1 failed") == output.count("failed: 1.jpg") == 1
    assert contents(out) == contents(tmp_path / "alone")


@pytest.mark.parametrize("fits", [True, False])
def test_rare_sizes_bundled_as_for_a_gpu_get_their_own_maps(tmp_path, out, monkeypatch, fits):
    (source := tmp_path / "in").mkdir()
    for index, size in enumerate([(64, 48), (50, 60), (64, 48), (70, 45)]):
        image = photograph(NAMES[index % len(NAMES)], *size)
        Image.fromarray((255 * image).byte().permute(1, 2, 0).numpy()).save(source / f"{index}.png")
    monkeypatch.setattr("torchsal.runner.job.bundle", lambda *given: bundle(*given[:2], 8))
    detector, lists = torch.nn.Sequential(torchsal.create("object"), torchsal.Blur()), []

    @detector.register_forward_pre_hook
    def watch(module, arguments):
        lists.append(isinstance(arguments[0], list))
        if lists[-1] and not fits:
            raise torch.OutOfMemoryError("out of memory")

    report = run_job(Job(detector, GreyMap(), torch.device("cpu")), source, out)
    assert (report.written, lists) == (4, [True] if fits else [True, False, False, False])
    for path in source.iterdir():
        expected = 255 * detector(torchsal.io.read_image(path))
        assert (torchsal.io.read_image(out / path.name) - expected).abs().max() < 0.8
