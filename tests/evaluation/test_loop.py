import json

import numpy as np
import pytest
import torch
from torch.utils.data import Subset
from torchvision.transforms import v2

import torchsal
from tests.files import PLAIN, TORCHRUN, contents, fill, invoke, launch, run
from tests.sets import blob, object_set, points, save, toronto
from torchsal import datasets, metrics, segment
from torchsal.evaluation import SavedMaps, UnscoredWarning, save_report
from torchsal.metrics.objects import ObjectComparison


def red(images):
    return images[:, :1]


def evaluate_command(root, *arguments, dataset="folder"):
    result = invoke("eval", dataset, root, *arguments)
    return result.exit_code, result.output


def read_scores(folder):
    return json.loads((folder / "scores.json").read_text())


@pytest.fixture
def root(tmp_path):
    return object_set(tmp_path / "set")


def test_scores_are_those_of_the_metrics(root, device):
    dataset = datasets.Folder(root)
    images, masks = (torch.stack(column).to(device) for column in zip(*dataset, strict=True))
    maps = torchsal.NonRedundancy(backend="torch")(images)
    objects, regions = metrics.ObjectScores(), metrics.SegmentScores()
    objects.update(maps, masks)
    regions.update(segment.mean_shift(maps, images), masks)
    expected = objects.compute() | regions.compute()
    faint = torchsal.NonRedundancy(normalize=False, backend="torch")
    for source in (dataset, list(dataset)):
        result = torchsal.evaluate({"mine": faint}, source, device=device)
        assert dict(result) == {"mine": pytest.approx(expected, abs=2e-3)}
    assert f"{result['mine']['max_f']:.4f}" in str(result)


def test_an_image_scores_alike_in_any_subset_and_batch_with_noise(tmp_path, device):
    dataset = datasets.Toronto(toronto(tmp_path, [points(seed) for seed in range(4)]))
    state = torch.get_rng_state()
    whole = torchsal.evaluate({"red": red}, dataset, noise=0.24, device=device)
    part = torchsal.evaluate(
        {"red": red}, Subset(dataset, [3, 1]), noise=0.24, batch_size=1, device=device
    )
    assert part.names == ["4.jpg", "2.jpg"]
    for name, values in part.per_image("red").items():
        torch.testing.assert_close(values, whole.per_image("red")[name][[3, 1]])
    assert whole["red"] != torchsal.evaluate({"red": red}, dataset, device=device)["red"]
    assert torch.equal(state, torch.get_rng_state())


def test_noise_has_its_sigma():
    seen = []
    pairs = [(torch.full((3, 48, 64), 0.5), torch.from_numpy(blob())[None])] * 2
    torchsal.evaluate({"spy": lambda x: seen.append(x) or red(x)}, pairs, noise=0.1, segment=False)
    assert seen[0].std().item() == pytest.approx(0.1, rel=0.02)
    assert not torch.equal(*seen[0])


def test_an_image_without_fixations_is_noted(tmp_path):
    toronto(tmp_path, [points(0), points(1, count=0), points(2)])
    status, output = evaluate_command(tmp_path, *PLAIN, "-o", tmp_path / "out", dataset="toronto")
    assert status == 0
    assert "1 without fixations, skipped: 2.jpg" in output
    assert np.isfinite(list(read_scores(tmp_path / "out")["mspca"].values())).all()


def test_bad_files_are_named_and_left_out_for_every_method(root):
    save(root / "masks/b.png", blob().T)
    (root / "images/c.jpg").write_bytes(b"")
    with pytest.warns(UnscoredWarning, match=r"b\.png is 48×64.*c\.jpg"):
        result = torchsal.evaluate({"red": red}, datasets.Folder(root))
    assert (result.names, list(result.failures)) == (["a.jpg"], ["b.jpg", "c.jpg"])
    with pytest.raises(ValueError, match="no image could be scored"):
        torchsal.evaluate({"red": red}, Subset(datasets.Folder(root), [1, 2]))


@pytest.mark.parametrize("method", [lambda x: x, lambda x: red(x) * torch.nan])
def test_a_method_that_gives_no_maps_is_named(root, method):
    with pytest.raises(ValueError, match=r"odd, on the batch of a\.jpg"):
        torchsal.evaluate({"odd": method}, datasets.Folder(root))


@pytest.mark.parametrize(
    ("image", "mask", "source"),
    [
        ("images/{}.jpg", "masks/{}.png", "images"),
        ("images/{}.jpg", "masks/{}.png", "."),
        ("{}.jpg", "{}.png", "."),
    ],
)
def test_what_run_writes_scores_as_its_method(tmp_path, image, mask, source):
    root = object_set(tmp_path / "set", ["p/x", "q/x", "y"], image, mask)
    assert run(root / source, tmp_path / "saved").exit_code == 0
    found = torchsal.evaluation.find_saved_maps(tmp_path / "saved", datasets.Folder(root))
    methods = {**found, "direct": torchsal.MultiscalePCA(backend="torch")}
    result = torchsal.evaluate(methods, datasets.Folder(root), device="cpu")
    assert result["saved"] == pytest.approx(result["direct"], abs=1e-4)


def test_maps_of_several_methods_in_one_folder(root, tmp_path):
    for seed, stem in enumerate("abc"):
        save(tmp_path / f"maps/{stem}_exact.bmp", blob(seed))
        save(tmp_path / f"maps/{stem}_half_size.png", blob(seed)[::2, ::2].astype(np.uint16) * 999)
    (tmp_path / "maps/c_exact.bmp").unlink()
    status, output = evaluate_command(root, "--maps", tmp_path / "maps", "-o", tmp_path / "out")
    scores = read_scores(tmp_path / "out")
    assert set(scores) == {"center", "exact", "half_size"}
    assert scores["exact"]["mae"] == 0 < scores["half_size"]["mae"] < 0.05
    assert status == 1
    assert "failed: c.jpg: no map of exact" in output
    assert "half_size: maps resized to their images: a.jpg, b.jpg" in output


def test_options_reach_the_methods_but_not_the_baseline(root, tmp_path):
    options = "--set", "num_components=2", "--blur", 0.04, "--center-prior", "--noise", 0.1
    options += "--limit", 2, "--no-segment", "-o", tmp_path / "out"
    assert evaluate_command(root, *PLAIN, *options)[0] == 0
    detector = torchsal.MultiscalePCA(num_components=2, backend="torch")
    methods = {
        "mspca": torch.nn.Sequential(detector, torchsal.Blur(0.04), torchsal.CenterPrior()),
        "center": torchsal.create("center"),
    }
    dataset = Subset(datasets.Folder(root), [0, 1])
    expected = torchsal.evaluate(methods, dataset, noise=0.1, segment=False, device="cpu")
    approximate = {label: pytest.approx(row, abs=1e-9) for label, row in expected.items()}
    assert read_scores(tmp_path / "out") == approximate


@pytest.mark.parametrize(
    ("dataset", "arguments", "message"),
    [
        ("toronto", (), "published by Bruce and Tsotsos"),
        ("pascal", (), "choose from toronto"),
        ("folder", ("-m", "nothing"), "unknown detector"),
        ("folder", ("--maps", "elsewhere"), "holds no maps"),
    ],
)
def test_mistakes_get_a_message(root, monkeypatch, dataset, arguments, message):
    monkeypatch.chdir(fill(root.parent, "elsewhere/z.png"))
    status, output = evaluate_command(root, *arguments, dataset=dataset)
    assert status != 0
    assert message in output


@pytest.mark.parametrize("dataset", ["folder", pytest.param("toronto", marks=pytest.mark.slow)])
def test_two_processes_give_the_files_of_one(tmp_path, dataset):
    root = tmp_path / "set"
    if dataset == "folder":
        object_set(root, "abcdefg")
    else:
        toronto(root, [points(seed) for seed in range(7)])
    damaged = datasets.create(dataset, root).images[3]
    damaged.write_bytes(damaged.read_bytes()[:700])
    options = *PLAIN, "--noise", 0.1, "--batch-size", 2, "-o"
    job = launch(
        *TORCHRUN,
        "--nproc-per-node=2",
        "-m",
        "torchsal",
        "eval",
        dataset,
        root,
        *options,
        tmp_path / "two",
    )
    status, _ = evaluate_command(root, *options, tmp_path / "one", dataset=dataset)
    output, _ = job.communicate(timeout=300)
    assert status == job.returncode == 1
    assert output.count(f"failed: {damaged.name}") == output.count("6 scored, 1 failed") == 1
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


def test_the_output_says_how_masks_were_read_and_counts_empty_ones(root, tmp_path):
    for seed, stem in enumerate("abc"):
        save(root / f"masks/{stem}.png", blob(seed).astype(np.uint8) * 15 * seed)
    status, output = evaluate_command(root, "-m", "center", "-o", tmp_path / "out")
    assert status == 0
    for text in output, (tmp_path / "out/report.html").read_text("utf-8"):
        assert "masks were read as labels" in text and "1 with an empty mask" in text
    status, output = evaluate_command(root, "-m", "center", "--masks", "graded")
    assert status == 1 and "every mask is empty" in output


@pytest.mark.parametrize("scale", [1, 255])
def test_resized_float_masks_score_as_their_objects(root, scale):
    smaller = v2.Resize((37, 51), v2.InterpolationMode.BICUBIC)

    def scores(finish):
        def target(mask):
            return finish(smaller(mask.float()))

        dataset = datasets.Folder(root, transform=smaller, target_transform=target)
        return torchsal.evaluate({"red": red}, dataset, segment=False)["red"]

    assert scores(lambda mask: scale * mask) == pytest.approx(scores(lambda m: m > 0.5), abs=1e-3)


@pytest.mark.parametrize("layout", [("{}.jpg", "{}.png"), ("images/{}.jpg", "masks/{}.png")])
def test_the_datasets_own_files_are_never_its_maps(tmp_path, layout):
    root = object_set(tmp_path / "set", "abc", *layout)
    for folder in {root, (root / layout[0]).parent, (root / layout[1]).parent}:
        status, output = evaluate_command(root, "--maps", folder)
        assert status == 1 and "holds no maps" in output
    images = datasets.Folder(root).images[0].parent
    assert run(images, images).exit_code == 0
    for file in filter(torchsal.io.is_output, list(images.glob("b*"))):
        file.unlink()
    status, output = evaluate_command(root, "--maps", images, "--no-segment")
    assert status == 1 and "failed: b.jpg: no map" in output and "2 scored" in output


def test_coloured_heat_maps_are_refused(root, tmp_path):
    assert run(root / "images", tmp_path / "heat", "--write", "overlay").exit_code == 0
    status, output = evaluate_command(root, "--maps", tmp_path / "heat")
    assert status == 1 and "in colour, like a heat map" in output


def test_a_saved_map_scores_alike_whatever_depth_shares_its_batch(root, tmp_path):
    ramp = np.arange(48 * 64).reshape(48, 64) % 97
    for stem, values in zip(
        "abc", [ramp.astype("u1"), (ramp * 601).astype("u2")] * 2, strict=False
    ):
        save(tmp_path / f"maps/{stem}.png", values)
    together, alone = (
        torchsal.evaluate({"x": SavedMaps(tmp_path / "maps")}, datasets.Folder(root), batch_size=n)
        for n in (3, 1)
    )
    assert together["x"] == alone["x"]


@pytest.mark.parametrize("option", ["--limit", "--blur"])
def test_an_option_given_twice_is_refused(root, option):
    values = (1, 2) if option == "--limit" else (0, 0.2)
    status, output = evaluate_command(root, option, values[0], option, values[1])
    assert status == 2 and "more than once" in output


def test_scoring_goes_on_in_smaller_parts_when_memory_runs_out(root, monkeypatch):
    dataset = datasets.Folder(root)
    expected, weighted_f = torchsal.evaluate({"red": red}, dataset), ObjectComparison.weighted_f

    def frugal(comparison):
        if comparison.levels.numel() > 48 * 64:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")
        return weighted_f(comparison)

    monkeypatch.setattr(ObjectComparison, "weighted_f", frugal)
    assert dict(torchsal.evaluate({"red": red}, dataset)) == dict(expected)
    large = (torch.rand(3, 99, 99), torch.ones(1, 99, 99, dtype=torch.bool))
    with pytest.warns(UnscoredWarning, match=r"3 \(out of memory"):
        assert len(torchsal.evaluate({"red": red}, [*dataset, large]).names) == 3


def test_readers_segment_their_own_images_where_a_gpu_climbs(root, monkeypatch):
    dataset = datasets.Folder(root)
    expected = torchsal.evaluate({"red": red}, dataset, device="cpu")
    monkeypatch.setattr("torchsal.evaluation.loop.climbs_on", lambda device: True)
    monkeypatch.delattr("torchsal.evaluation.scoring.mean_shift_regions")
    assert dict(torchsal.evaluate({"red": red}, dataset, device="cpu", workers=2)) == dict(expected)


def test_sharding_needs_a_process_group(root):
    with pytest.raises(RuntimeError, match="needs a process group"):
        torchsal.evaluate({"red": red}, datasets.Folder(root), sharded=True)


def test_images_in_another_range_are_named_even_under_noise():
    pairs = [(255 * torch.rand(3, 48, 64), torch.from_numpy(blob())[None])]
    with pytest.raises(ValueError, match="divide by 255"):
        torchsal.evaluate({"red": red}, pairs, noise=0.1)


def test_scores_are_split_by_the_objects_size_and_place(tmp_path):
    masks = torch.zeros(4, 1, 40, 40, dtype=torch.bool)
    masks[0, :, 9:15, 9:15] = masks[1, :, 9:30, 9:30] = masks[2, :, 10:] = True
    pairs = [(mask.expand(3, -1, -1).float().roll(2, 2), mask) for mask in masks]
    result = torchsal.evaluate({"red": red}, pairs, segment=False)
    ious = {kind: scores["iou"] for kind, scores in result.by_kind("red").items()}
    small, medium = 4 / 8, 19 / 23
    expected = {"small": small, "medium": medium, "large": 1, "crossing": 1}
    assert ious == pytest.approx(expected | {"inside": (small + medium) / 2})
    save_report(result, tmp_path)
    assert f"{medium:.4f}" in (tmp_path / "report.html").read_text("utf-8").partition("By kind")[2]
