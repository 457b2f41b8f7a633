import csv
import io
import json
import re
from pathlib import Path

import pytest

import torchsal
from tests.evaluation.results import channel, fixations, objects
from tests.files import PLAIN, contents, invoke
from tests.sets import object_set
from torchsal import datasets
from torchsal.evaluation import SavedMaps, check_folder, compare, save_report


def red(images):
    return images[:, :1]


def evaluate_command(root, *arguments):
    result = invoke("eval", "folder", root, *arguments)
    return result.exit_code, result.output


def read_scores(folder):
    return json.loads((folder / "scores.json").read_text())


def test_names_stay_text_and_the_page_stands_alone(tmp_path, quick_figures):
    root = object_set(tmp_path / "set", ["=1+1", "<b>", 'é, "x"'])
    methods = {"@<i>$^$": red, "masks": SavedMaps(root / "masks")}
    save_report(torchsal.evaluate(methods, datasets.Folder(root)), tmp_path / "out")
    files = contents(tmp_path / "out")
    rows = list(csv.DictReader(io.StringIO(files["per_image.csv"].decode())))
    assert [row["image"] for row in rows[:3]] == ["<b>.jpg", "'=1+1.jpg", 'é, "x".jpg']
    assert (rows[0]["method"], float(rows[3]["max_f"])) == ("'@<i>$^$", 1)
    page = files["report.html"].decode()
    assert "&lt;b&gt;.jpg" in page
    assert not re.search("<[bi]>", page)
    assert all(url.startswith(("data:", "#")) for url in re.findall('(?:src|href)="(.*?)"', page))


def test_only_its_own_unedited_files_are_replaced(tmp_path, quick_figures):
    root = object_set(tmp_path, "abc", "{}.jpg", "{}.png")
    assert evaluate_command(root, "-m", "center", "-o", root)[0] == 0
    assert evaluate_command(root, *PLAIN, "-o", root)[0] == 0
    assert "mspca" in read_scores(root)
    (root / "per_image.csv").write_text("my notes")
    before = contents(root)
    status, output = evaluate_command(root, "-m", "center", "-o", root)
    assert (status, contents(root)) == (1, before)
    assert "per_image.csv was not written by torchsal" in output


def names(folder):
    return {name for name in contents(folder) if not name.endswith(".torchsal-written")}


def figures(*stems):
    return {f"{stem}.{format}" for stem in stems for format in ("png", "pdf", "svg")}


def within(folder, files):
    return {f"{folder}/{name}" for name in files}


COMMON = {"report.html", "table.md", "table.tex", "record.json"} | figures("curves")
OVERVIEW = COMMON | figures("examples")
PART = COMMON | {"scores.json", "per_image.csv", "tests.csv"}


def comparison(noise=0.0, **sets):
    return compare({"red": red, "blue": channel(2)}, sets, noise=noise, segment=False)


def test_several_sets_get_a_folder_each_and_an_overview(tmp_path, quick_figures):
    result = comparison(**{"../a #1": objects(8), "b": fixations(2)})
    save_report(result, tmp_path, images=["7"])
    parts = within("_._a #1", PART) | within("b", PART)
    assert names(tmp_path) == OVERVIEW | figures("f_measure", "roc") | parts
    assert read_scores(tmp_path / "b")["red"] == pytest.approx(result["b", 0]["red"])
    links = re.findall('href="(.*html)"', (tmp_path / "report.html").read_text("utf-8"))
    assert links == ["_._a%20%231/report.html", "b/report.html"]
    test = result["../a #1", 0].paired_tests["max_f"]["red", "blue"]
    row = next(csv.DictReader((tmp_path / "_._a #1/tests.csv").read_text().splitlines()))
    assert [float(row[key]) for key in ("low", "p_holm")] == pytest.approx(
        [test.interval[0], test.p_holm], rel=1e-3
    )
    page = (tmp_path / "_._a #1/report.html").read_text("utf-8")
    assert f"{test.difference:+.4f}" in page
    assert "<strong>red</strong> is significantly better than every other" in page
    assert f'<td class="best">{result["../a #1", 0]["red"]["max_f"]:.4f}<small>' in page


def test_an_empty_mask_is_nobodys_worst_image(tmp_path, quick_figures):
    dataset = objects(3)
    dataset[1][1].zero_()
    save_report(torchsal.evaluate({"red": red}, dataset, segment=False), tmp_path)
    shown = re.findall(r"<figcaption>(\d)", (tmp_path / "report.html").read_text("utf-8"))
    assert sorted(shown) == ["0", "2"]


def test_an_earlier_report_goes_and_nothing_else_does(tmp_path, quick_figures, monkeypatch):
    monkeypatch.setattr("torchsal.evaluation.significance.REPLICATES", 10)
    one, two = (comparison(**dict.fromkeys(sets, fixations(2))) for sets in ("a", "ab"))
    save_report(comparison(a=objects(2)), tmp_path)
    save_report(comparison([0, 0.1], a=fixations(2)), tmp_path)
    levels = within("a/noise-0", PART) | within("a/noise-0.1", PART)
    assert names(tmp_path) == OVERVIEW | figures("noise") | levels
    save_report(two, tmp_path)
    assert not (tmp_path / "a/noise-0").exists()
    (tmp_path / "a/table.tex").write_text("edited")
    save_report(comparison(b=fixations(3)), tmp_path / "b")  # a run of its own
    save_report(one, tmp_path)
    assert names(tmp_path) == OVERVIEW | PART | {"a/table.tex"} | within("b", OVERVIEW | PART)


@pytest.mark.parametrize("name", ["table.tex", "noise.pdf", "b", "b/noise-0.1/curves.svg"])
def test_a_foreign_file_is_found_before_the_work(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=re.escape(Path(name).name)):
        check_folder(tmp_path, sets=["a", "b"], noise=[0, 0.1])
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("sets", [["asd", "ASD"], ["a/b", "a:b"], ["a", "table.md"]])
def test_sets_cannot_share_a_place(tmp_path, sets):
    with pytest.raises(ValueError, match="would share its place"):
        check_folder(tmp_path, sets=sets)
