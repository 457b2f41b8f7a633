from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg

import torchsal
from tests.evaluation.results import METHODS, channel, fixations, objects
from tests.files import contents
from torchsal.evaluation import compare, plot_curves, plot_examples, plot_noise, save_file


@pytest.fixture(scope="module")
def result():
    sets = {"x": objects(5), "y": fixations(3)}
    return compare(METHODS, sets, noise=[0.2, 0], segment=False)


def test_curves_are_those_of_counted_pixels(result):
    images, masks = (torch.stack(part).numpy() for part in zip(*objects(5), strict=True))
    maps, masks = images[:, 0].reshape(5, -1), masks.reshape(5, -1)
    chosen = (maps - maps.min(1)[:, None]) / np.ptp(maps, 1)[:, None] >= 127.5 / 255
    hits = (chosen & masks).sum(1)
    precision, recall = hits / chosen.sum(1), hits / masks.sum(1)
    fallout = (chosen & ~masks).sum(1) / (~masks).sum(1)
    f = 1.3 * precision * recall / (0.3 * precision + recall)
    for curve, expected in {
        "precision_recall": (recall.mean(), precision.mean()),
        "f_measure": (128, f.mean()),
        "roc": (fallout.mean(), recall.mean()),
    }.items():
        (line,) = plot_curves(result["x", 0], curve, labels=["red"]).axes[0].lines
        assert line.get_xydata()[128] == pytest.approx(expected, abs=0.01)
    with pytest.raises(ValueError, match="no curve 'f_measure'; choose from roc"):
        plot_curves(result["y", 0], "f_measure")


def test_scores_run_from_the_least_noise_to_the_most(result):
    panels = plot_noise(result, metrics=["mae", "nss"]).axes
    for axes, name, metric in zip(panels, "xy", ["mae", "nss"], strict=True):
        expected = [[level, result[name, level]["green"][metric]] for level in (0, 0.2)]
        assert (axes.get_title(), axes.lines[1].get_xydata().tolist()) == (name, expected)


def test_files_are_reproducible_and_labels_stay_text(tmp_path, monkeypatch):
    labels = ["_$x^$ \\frac <b>", "bell\a\udcff"]
    result = torchsal.evaluate(dict.fromkeys(labels, channel(0)), objects(2), segment=False)
    for epoch, settings in ("1", {}), ("2000000", {"text.usetex": True, "pdf.fonttype": 3}):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
        with matplotlib.rc_context(settings):
            figure = plot_curves(result)
            for name in "a.png", "a.pdf", "a.svg":
                save_file(figure, tmp_path / epoch / name)
    files = contents(tmp_path / "1")
    assert files == contents(tmp_path / "2000000")
    assert b"/FontFile2" in files["a.pdf"] and b"/Type3" not in files["a.pdf"]
    texts = set(ElementTree.fromstring(files["a.svg"]).itertext())
    assert {labels[0], "bell[U+0007][U+DCFF]"} <= texts
    assert torchsal.io.is_output(tmp_path / "1/a.png")


def test_named_images_are_shown_with_their_masks_and_maps(result):
    figure = plot_examples(result["x", 0], ["3", "1"], labels=["green"])
    assert [x.get_text() for x in figure.texts] == ["Image", "Ground truth", "green", "3", "1"]
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    top = torch.tensor(np.asarray(canvas.buffer_rgba())[..., 1]).float().chunk(2)[0]
    cells = [torch.nn.functional.adaptive_avg_pool2d(x[None], (12, 16)) for x in top.chunk(3, 1)]
    image, mask = objects(5)[3]
    for cell, expected in zip(cells, [image[1], mask, image[1]], strict=True):
        assert np.corrcoef(cell.flatten(), expected.flatten())[0, 1] > 0.7
    with pytest.raises(ValueError, match="is named '7'"):
        plot_examples(result, ["7"])


def test_many_methods_share_the_width_of_a_page():
    result = torchsal.evaluate(dict.fromkeys("abcdefghij", channel(0)), objects(1), segment=False)
    assert 6.4 < plot_examples(result).get_figwidth() < 6.6


def test_telling_images_run_from_the_leaders_best_to_its_worst():
    result = torchsal.evaluate(METHODS, objects(12), segment=False).select(["blue", "red"])
    red, blue = (result.per_image(label)["weighted_f"] for label in ("red", "blue"))
    sixths = red.argsort(descending=True).view(6, 2).tolist()
    expected = [str(max(rows, key=lambda row: abs(red[row] - blue[row]))) for rows in sixths]
    assert [text.get_text() for text in plot_examples(result).texts[4:]] == expected
