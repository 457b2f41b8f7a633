"""Several sets, levels of noise and labelled rows, in Python and as a command."""

import json
import threading

import pytest
import torch
from torch.utils.data import Subset

import torchsal
from tests.files import fill, invoke
from tests.sets import blob, object_set, osie, points, save, toronto
from torchsal import datasets
from torchsal.cli.options import parse_settings
from torchsal.cli.study import parse_rows, parse_sets
from torchsal.evaluation import compare
from torchsal.evaluation.record import record

QUICK = "--no-segment", "--device", "cpu"


def red(images):
    return images[:, :1]


def mixed_sizes(count=7):
    generator = torch.Generator().manual_seed(0)
    images = [torch.rand(3, 20 + n % 3, 24, generator=generator) for n in range(count)]
    return [(image.mul(255).byte(), image[1:2] > 0.6) for image in images]


@pytest.fixture
def reported(monkeypatch):
    """What the command would report. Drawing it takes seconds."""
    results = []
    monkeypatch.setattr("torchsal.evaluation.save_report", lambda x, *_, **__: results.append(x))
    return results


def test_each_part_is_the_evaluation_alone_from_one_reading(tmp_path, device):
    reads = []
    counted = {"transform": lambda image: reads.append(1) or image}
    sets = {
        "objects": datasets.Folder(object_set(tmp_path / "a"), **counted),
        "gaze": datasets.Toronto(toronto(tmp_path / "b", [points(0), points(1)]), **counted),
    }
    methods, options = {"red": red, "ft": "ft"}, {"segment": False, "device": device}
    result = compare(methods, sets, noise=[0.2, 0, 0.2], **options)
    assert (len(reads), result.sets, result.noise) == (5, ["objects", "gaze"], [0.2, 0])
    for (name, noise), part in result.items():
        alone = torchsal.evaluate(methods, sets[name], noise=noise, **options)
        assert dict(part) == dict(alone)
    assert result["gaze", 0]["red"] != result["gaze", 0.2]["red"]


def test_neither_lanes_nor_mixed_batches_change_a_score(device, monkeypatch):
    def scores(**options):
        result = torchsal.evaluate(["ft", "lc", "center"], mixed_sizes(), device=device, **options)
        return torch.cat([x for label in result for x in result.per_image(label).values()])

    expected, by_size = scores(workers=0, batch_size=1), torchsal.batching.batch_by_size
    torch.testing.assert_close(scores(workers=3), expected)
    monkeypatch.setattr("torchsal.batching.batch_by_size", lambda *x: by_size(*x[:3], mixed=True))
    monkeypatch.setattr("torchsal.evaluation.scoring._sharing_launches", lambda *_: 2)
    torch.testing.assert_close(scores(workers=0), expected)


def test_a_foreign_method_has_the_callers_thread_and_its_own_copy():
    threads = set()

    def spoiler(images):
        threads.add(threading.current_thread())
        return red(images.zero_())

    options = {"noise": 0.1, "segment": False, "workers": 3}
    result = torchsal.evaluate({"spoiler": spoiler, "red": red}, mixed_sizes(), **options)
    assert threads == {threading.current_thread()}
    assert result["red"] == torchsal.evaluate({"red": red}, mixed_sizes(), **options)["red"]
    assert dict(result.select(["red"])) == {"red": result["red"]}


@pytest.mark.parametrize(
    ("methods", "second", "noise", "message"),
    [
        ({}, [], 0, "empty"),
        ({}, mixed_sizes(1), [0, float("nan")], "share of the dynamic range"),
        ({"other": {"c": red}}, mixed_sizes(1), 0, "'c', which is not among the sets"),
    ],
)
def test_a_mistake_in_the_last_set_costs_no_work(methods, second, noise, message):
    with pytest.raises(ValueError, match=message):
        compare({"x": pytest.fail, **methods}, {"a": mixed_sizes(1), "b": second}, noise=noise)


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ("ECSSD x asd y", ["ecssd", "asd"]),
        ("folder p/cats/ folder p/dogs", ["cats", "dogs"]),
        ("folder p/test folder q/Test asd x", ["folder-1", "folder-2", "asd"]),
        ("folder p/asd folder q asd x", ["folder-1", "q", "asd"]),
        ("a=1=folder p folder q", ["a=1", "folder"]),
    ],
)
def test_every_set_gets_a_name(words, names):
    assert list(parse_sets(words.split())) == names


def test_a_label_beats_its_method_which_beats_all():
    rows = parse_rows(["k=0.5=mspca, b=mspca", "msnr"])
    settings = parse_settings(rows, ["k=0.5.x=1", "mspca.x=2", "x=3", "y=a.b"])
    assert {label: own["x"] for label, own in settings.items()} == {"k=0.5": 1, "b": 2, "msnr": 3}
    assert settings["b"]["y"] == "a.b"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("folder", "needs a ROOT"),
        ("x=folder set x=folder set", "two sets are called 'x'"),
        ("x=folder set X=folder set", "share its place"),
        ("asd nowhere", "no ASD dataset"),
        ("-m a=ft,a=lc", "two methods are called 'a'"),
        ("-m a=", "LABEL=METHOD"),
        ("-m a=ft --set b.max_size=9", "'b' is not among"),
        ("--maps nowhere", "no such folder"),
        ("--show z.jpg", "is named 'z.jpg'"),
        ("--noise nan", "share of the dynamic range"),
        ("--sigma 3", "--sigma is for fixations"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(object_set(tmp_path / "set", "a").parent)
    monkeypatch.delattr("torchsal.evaluation.loop.Pass.run")
    result = invoke("eval", "folder", "set", *arguments.split(), "-o", "out")
    assert result.exit_code != 0 and message in result.output


@pytest.mark.parametrize(("words", "place"), [((), [6, 4]), (("--origin", 0), [7, 5])])
def test_origin_reaches_osie(tmp_path, reported, words, place):
    root = osie(tmp_path / "set", [[(5, 7)]])
    invoke("eval", "osie", root, "-m", "center", *words, *QUICK, "-o", tmp_path / "out")
    assert reported[0]["osie", 0].experiment.dataset.fixations(0)[0].nonzero().tolist() == [place]


def test_each_set_finds_its_own_saved_maps(tmp_path, monkeypatch, reported):
    monkeypatch.chdir(tmp_path)
    object_set(tmp_path / "my-cats", "ab")
    object_set(tmp_path / "dogs", "ba")
    for folder, stems in {"net/My_Cats": "ab", "net/dogs": "ba", "by/dogs/half": "ba"}.items():
        for seed, stem in enumerate(stems):
            save(tmp_path / folder / f"{stem}.png", blob(seed))
    words = "eval", "folder", "my-cats", "folder", "dogs", *QUICK, "-o", "out", "--maps"
    output = invoke(*words, "Ours=net", "--maps", "by/{set}/half").output
    cats, dogs = reported[0].values()
    assert (list(cats), list(dogs)) == (["Ours", "center"], ["Ours", "half", "center"])
    assert cats["Ours"]["mae"] == dogs["Ours"]["mae"] == dogs["half"]["mae"] == 0
    assert "my-cats: half has no maps of it" in output
    assert "could be a map for my-cats or for dogs" in invoke(*words, "net/dogs").output


def test_the_scores_can_be_made_again_from_the_record(tmp_path, reported):
    root = object_set(tmp_path / "set")
    words = "-m", "2=mspca,ft", "--set", "2.num_components=2", "--set", "backend=torch", *QUICK
    words += "--blur", 0.1, "--limit", 2, "--noise", 0.1, "--noise", 0, "-o", tmp_path / "out"
    assert invoke("eval", "folder", root, *words).exit_code == 0
    first = reported[0]["folder", 0.1]
    kept = json.loads(json.dumps(record(first), allow_nan=False))
    assert invoke(*kept["command"][1:], "-o", tmp_path / "again").exit_code == 0
    assert record(reported[1]["folder", 0.1]) == record(first)

    detector, blur = kept["methods"]["2"]
    method = torch.nn.Sequential(
        torchsal.create(detector["name"], **detector["settings"]), torchsal.Blur(**blur["settings"])
    )
    options = {"noise": kept["noise"], "segment": kept["segment"], "device": kept["device"]}

    def remade():
        images = Subset(datasets.Folder(root), kept["dataset"]["subset"])
        return torchsal.evaluate({"2": method}, images, **options)

    assert (remade()["2"], remade().digest) == (first["2"], kept["dataset"]["sha256"])
    assert kept["intervals"]["2"]["mae"] == pytest.approx(first.intervals("2")["mae"])
    assert "above 128" in kept["dataset"]["masks"] and kept["counts"]["scored"] == 2
    fill(root / "images", "b.jpg")
    assert remade().digest != kept["dataset"]["sha256"]
