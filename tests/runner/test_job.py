"""What `torchsal run` does to folders: naming, resuming, failing and being stopped."""

import errno
import os
import shutil
import signal
import sqlite3
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import torchsal
from tests.files import PLAIN, TORCHRUN, TORCHSAL, contents, counts, fill, launch, picture, run
from tests.pictures import NAMES
from torchsal import batching
from torchsal.runner import inputs
from torchsal.runner.job import Job, run_job
from torchsal.runner.render import GreyMap, Mask

CPU = torch.device("cpu")
LOG = "torchsal-failures.log"


@pytest.fixture
def source(tmp_path):
    return fill(tmp_path / "in", "a.jpg", "b.jpg", "sub/c.png")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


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
    assert counts(run(tmp_path, tmp_path)) == (4, 0, 0)
    assert counts(run(tmp_path, tmp_path, "--center-prior", "--overwrite")) == (4, 0, 0)
    assert counts(run(tmp_path / "x.jpg", tmp_path, "--overwrite")) == (0, 0, 1)
    after = contents(tmp_path)
    assert before.items() <= after.items()
    assert after.keys() - before.keys() == {"x.jpg.png", "x.png.png", "y.png", "alone.png.png", LOG}
    assert "in the way" in logged(tmp_path / LOG)["x.jpg"]


def test_an_input_is_never_its_own_output(source, out, monkeypatch):
    run(source, out)
    before = contents(out)
    monkeypatch.chdir(out)
    assert [counts(run("a.png", ".")) for _ in range(2)] == [(1, 0, 0), (0, 1, 0)]
    assert contents(out) == before | {"a.png.png": mock.ANY}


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


def test_an_output_goes_only_when_its_replacement_is_in_place(source, out):
    run(source, out)
    before = contents(out)
    (source / "a.jpg").write_bytes((source / "a.jpg").read_bytes()[:900])
    (source / "b.bmp").touch()  # b.png is to become b.jpg.png
    with mock.patch.object(torchsal.NonRedundancy, "score", side_effect=MemoryError):
        assert counts(run(source, out, "-m", "msnr")) == (0, 0, 4)
    assert contents(out) == before | {LOG: mock.ANY}
    assert "earlier run stays" in logged(out / LOG)["b.jpg"]
    result = run(fill(source, "b.bmp"), out)
    assert counts(result) == (2, 1, 1) and "1 replaced" in result.stderr
    assert set(contents(out)) == {"a.png", "b.jpg.png", "b.bmp.png", "sub/c.png", LOG}
    assert "truncated" in logged(out / LOG)["a.jpg"]


def test_another_pictures_output_stays_unless_overwritten(tmp_path, out):
    for year, colour in (2023, "red"), (2024, "blue"):
        # Of one size and one time, as from an archive.
        (path := tmp_path / f"{year}/IMG_1.bmp").parent.mkdir()
        Image.new("RGB", (8, 8), colour).save(path)
        os.utime(path, (0, 0))
    run(tmp_path / "2023", out, "--write", "crop")
    before = (out / "IMG_1.png").read_bytes()
    result = run(tmp_path / "2024", out, "--write", "crop")
    assert result.exit_code == 1 and "IMG_1.bmp" in result.stderr and "another" in result.stderr
    assert (out / "IMG_1.png").read_bytes() == before
    result = run(tmp_path / "2024", out, "--write", "crop", "--overwrite")
    assert counts(result) == (1, 0, 0) and "1 replaced" in result.stderr
    assert Image.open(out / "IMG_1.png").getpixel((0, 0)) == (0, 0, 255)


def test_two_lists_with_one_stem_clash(tmp_path, out):
    source = fill(tmp_path / "in", "x.jpg", "x.png")
    assert counts(run(source, out, "--files", "-", input="x.jpg")) == (1, 0, 0)
    assert counts(run(source, out, "--files", "-", input="x.png")) == (0, 0, 1)


def test_a_folder_that_moved_or_was_copied_resumes(source, out, tmp_path):
    run(source, out)
    moved = source.rename(tmp_path / "moved")
    copied = shutil.copytree(moved, tmp_path / "copied", copy_function=shutil.copyfile)
    assert counts(run(moved, out)) == counts(run(copied, out)) == (0, 3, 0)
    assert counts(run(copied, out, "--center-prior")) == (3, 0, 0)


def test_two_runs_at_once_both_work(tmp_path, out):
    source = fill(tmp_path / "in", *(f"{number}.jpg" for number in range(60)))
    job = Job(torchsal.create("center", backend="torch"), GreyMap(), CPU, workers=0)
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda _: run_job(job, source, out), range(3)))
    assert [(r.written + r.kept, r.failures) for r in reports] == [(60, [])] * 3
    run_job(job, source, tmp_path / "alone")
    assert contents(out) == contents(tmp_path / "alone")


@pytest.mark.parametrize("code", [errno.EACCES, errno.EROFS])
def test_a_read_only_folder_is_up_to_date_or_gets_one_message(source, out, monkeypatch, code):
    run(source, out)
    # Mocked, as root may write anywhere.
    for change in "write_bytes", "unlink":
        monkeypatch.setattr(Path, change, mock.Mock(side_effect=OSError(code, os.strerror(code))))
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert counts(run(source, out)) == (0, 3, 0)
    result = run(source, out, "--center-prior")
    assert result.stderr == f"Stopped: cannot write to {out}: {os.strerror(code)}\n"


@pytest.mark.parametrize("form", ['"{}"', "'{}'", "{}  ", " {}\t", '"{}" \r', "{}\r\r"])
def test_a_list_as_people_save_it(source, out, form):
    names = ["a.jpg", "b.jpg", "sub\\c.png"]
    listed = "\n".join(map(form.format, names))
    assert counts(run(source, out, "--files", "-", input=listed)) == (3, 0, 0)


def test_a_list_names_a_file_with_quotes_literally(tmp_path, out):
    source = fill(tmp_path / "in", " a.jpg", "a.jpg")
    run(source, out, "--files", "-", input=" a.jpg")
    assert set(contents(out)) == {" a.png"}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_a_list_in_utf_16_is_named(source, out, encoding):
    result = run(source, out, "--files", "-", input="a.jpg\r\n".encode(encoding))
    assert result.exit_code == 1 and "UTF-16" in result.stderr


def test_images_in_flight_stay_within_the_budget(tmp_path, out, monkeypatch):
    source = fill(tmp_path / "in", *(f"{number}.jpg" for number in range(40)))
    monkeypatch.setattr(batching, "BUDGET_BYTES", 3 * 48 * 64 * GreyMap.bytes_a_pixel)
    alive, most = weakref.WeakSet(), []

    def read(*arguments, **options):
        alive.add(image := torchsal.io.read_image(*arguments, **options))
        most.append(len(alive))
        time.sleep(0.005)
        return image

    monkeypatch.setattr("torchsal.runner.job.read_image", read)
    assert counts(run(source, out, "--workers", 16, "--batch-size", 1)) == (40, 0, 0)
    assert max(most) in (2, 3)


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
    def write_some(path, content):
        path.write_text("PNG")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    threads = torch.get_num_threads()
    monkeypatch.setattr(Path, "write_bytes", write_some)
    result = run(source, out)
    assert result.exit_code == 1 and "No space left" in result.stderr
    assert not contents(out) and torch.get_num_threads() == threads


def test_a_restart_removes_what_a_kill_left(source, out, monkeypatch):
    with monkeypatch.context() as patch:
        for step in "hardlink_to", "unlink":
            patch.setattr(Path, step, lambda *_, **__: None)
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


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """A device that is not the CPU by name, and computes on it."""
    device = mock.Mock(type="other")
    for kind in torch.Tensor, torch.nn.Module:
        move = kind.to
        patched = lambda self, *to, move=move, **more: (  # noqa: E731
            self if to and to[0] is device else move(self, *to, **more)
        )
        monkeypatch.setattr(kind, "to", patched)
    return device


@pytest.mark.parametrize(
    "error",
    [
        None,
        torch.OutOfMemoryError("out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("Triton Error [CUDA]: out of memory"),
    ],
)
def test_a_gpu_takes_rare_sizes_together_and_halves_them(tmp_path, out, as_on_a_gpu, error):
    (source := tmp_path / "in").mkdir()
    for index, size in enumerate([(64, 48), (50, 60), (60, 50), (70, 42)]):
        picture(NAMES[index], *size).save(source / f"{index}.png")
    detector, calls = torch.nn.Sequential(torchsal.create("object"), torchsal.Blur()), []

    def watch(module, arguments):
        calls.append(len(arguments[0]))
        if error and calls[-1] > 2:
            raise error

    with detector.register_forward_pre_hook(watch):
        report = run_job(Job(detector, GreyMap(), as_on_a_gpu, workers=2), source, out)
    assert (report.written, calls) == (4, [4, 2, 2] if error else [4])
    for path in source.iterdir():
        expected = 255 * detector(torchsal.io.read_image(path))
        assert (torchsal.io.read_image(out / path.name) - expected).abs().max() < 0.8


def test_mean_shift_has_every_worker_beside_a_gpu(source, out, as_on_a_gpu, monkeypatch):
    together = threading.Barrier(3, timeout=20)

    def segment(maps, images):
        together.wait()
        return maps > 0.5

    monkeypatch.setitem(torchsal.segment.METHODS, "mean-shift", segment)
    job = Job(torchsal.create("center"), Mask("mean-shift"), as_on_a_gpu, workers=3)
    assert run_job(job, source, out).written == 3
