"""An interrupted evaluation resumes, and never with a stale result."""

import contextlib

import pytest

import torchsal
from tests.files import contents, fill, invoke
from tests.sets import blob, object_set, points, save, toronto
from torchsal import datasets
from torchsal.evaluation import Checkpoint, SavedMaps, compare, loop

STEMS = "abcdef"
CHANNEL = 0


def channel(images):
    return images[:, [CHANNEL]]


@pytest.fixture
def scored(monkeypatch):
    """The label and the position of each map that is computed."""
    found, score_batch = [], loop.score_batch

    def spy(experiment, labels, batch, **options):
        found.extend((label, sample.position) for label in labels for sample in batch)
        return score_batch(experiment, labels, batch, **options)

    monkeypatch.setattr(loop, "score_batch", spy)
    return found


@pytest.fixture
def root(tmp_path):
    for seed, stem in enumerate(STEMS):
        save(tmp_path / f"maps/{stem}.png", blob(seed + 1))
    return object_set(tmp_path, STEMS)


def scores(root, keep=True, size=None, dataset=datasets.Folder, **options):
    """Outside a `with` block, a checkpoint stays as after a kill."""
    methods = {"ft": torchsal.create("ft", max_size=size), "channel": channel}
    methods |= {"saved": SavedMaps(root / "maps")} if dataset is datasets.Folder else {}
    options = {"segment": False, "batch_size": 2, "device": "cpu"} | options
    checkpoint = Checkpoint(root / "out") if keep else None
    result = compare(methods, {"x": dataset(root)}, checkpoint=checkpoint, **options)
    return [dict(part) for part in result.values()]


def test_it_goes_on_where_it_stopped(root, scored, monkeypatch, device):
    options = {"noise": [0, 0.1], "device": device, "segment": device.type == "cuda"}
    expected, add = scores(root, keep=False, **options), loop.Shard.add

    def interrupt(shard, noise, positions, statistics):
        if noise and 3 in positions:
            raise KeyboardInterrupt
        add(shard, noise, positions, statistics)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Shard, "add", interrupt)
        scores(root, **options)
    scored.clear()
    assert scores(root, **options) == expected
    # The first image is the one that is checked.
    assert sorted(position for label, position in scored if label == "ft") == [0, 0, 4, 4, 5, 5]


CHANGES = {
    "image": lambda root, _: fill(root / "images", "f.jpg"),
    "mask": lambda root, _: save(root / "masks/f.png", blob(9)),
    "map": lambda root, _: save(root / "maps/f.png", blob(9)),
    "global": lambda _, patch: patch.setitem(globals(), "CHANNEL", 1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_input_is_scored_anew(root, monkeypatch, change):
    before = scores(root)
    CHANGES[change](root, monkeypatch)
    assert scores(root) == scores(root) == scores(root, keep=False) != before


@pytest.mark.parametrize("options", [{"size": 40}, {"noise": 0.1}, {}])
def test_no_result_of_another_setting_or_version_is_even_tried(root, scored, monkeypatch, options):
    scores(root)
    scored.clear()
    monkeypatch.setattr("torchsal.evaluation.checkpoint._agree", lambda *_: True)
    if not options:
        monkeypatch.setattr(torchsal, "__version__", "9")
    scores(root, **options)
    assert [position for label, position in scored if label == "ft"] == list(range(6))


def test_another_images_fixations_change_the_shuffled_auc(tmp_path, monkeypatch):
    monkeypatch.setattr("torchsal.evaluation.checkpoint._agree", lambda *_: True)
    scores(toronto(tmp_path, [points(0), points(1), points(2)]), dataset=datasets.Toronto)
    toronto(tmp_path, [points(0), points(1), points(3)])
    resumed, fresh = (scores(tmp_path, keep, dataset=datasets.Toronto) for keep in (True, False))
    assert resumed == fresh


def test_damaged_parts_are_passed_over_and_only_ours_are_cleared(root):
    expected = scores(root)
    cut, flipped, _ = root.glob("out/*/*")
    cut.write_bytes(cut.read_bytes()[:999])
    flipped.write_bytes(flipped.read_bytes().replace(b"\x80\x3f", b"\x00\x3f"))
    cut.with_name("mine.part").write_text("notes")
    assert scores(root) == expected
    with contextlib.suppress(KeyboardInterrupt), Checkpoint(root / "out"):
        raise KeyboardInterrupt
    assert len(contents(root / "out")) > 1
    with Checkpoint(root / "out"):
        pass
    assert list(contents(root / "out").values()) == [b"notes"]


def test_the_command_keeps_its_work_until_the_report_is_written(root, scored, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("full")

    words = "eval", "folder", root, "-m", "center", "--no-segment", "-o", root / "out"
    monkeypatch.setattr("torchsal.evaluation.save_report", full_disk)
    first = invoke(*words, "--workers", 0)
    scored.clear()
    monkeypatch.setattr("torchsal.evaluation.save_report", lambda *_, **__: None)
    second = invoke(*words, "--workers", 0)
    assert (first.exit_code, second.exit_code, scored) == (1, 0, [("center", 0)])
    assert second.stdout.startswith(first.stdout) and not list((root / "out").iterdir())
