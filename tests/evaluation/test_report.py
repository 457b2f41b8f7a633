import csv
import io
import json
import re

import torchsal
from tests.files import PLAIN, contents, invoke
from tests.sets import object_set
from torchsal import datasets
from torchsal.evaluation import SavedMaps, save_report


def red(images):
    return images[:, :1]


def evaluate_command(root, *arguments):
    result = invoke("eval", "folder", root, *arguments)
    return result.exit_code, result.output


def read_scores(folder):
    return json.loads((folder / "scores.json").read_text())


def test_names_stay_text_and_the_page_stands_alone(tmp_path):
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


def test_only_its_own_unedited_files_are_replaced(tmp_path):
    root = object_set(tmp_path, "abc", "{}.jpg", "{}.png")
    assert evaluate_command(root, "-m", "center", "-o", root)[0] == 0
    assert evaluate_command(root, *PLAIN, "-o", root)[0] == 0
    assert "mspca" in read_scores(root)
    (root / "per_image.csv").write_text("my notes")
    before = contents(root)
    status, output = evaluate_command(root, "-m", "center", "-o", root)
    assert (status, contents(root)) == (1, before)
    assert "per_image.csv was not written by torchsal" in output
