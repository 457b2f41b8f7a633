import csv
import io
import random
import unicodedata

import numpy as np
import pytest

from tests.files import invoke
from tests.sets import study
from torchsal.datasets import Fixations

CLEAN = "image,x,y\na.jpg,10.5,20\nb.jpg,63,0.25\na.jpg,10,20.75\n"
FOUND = {"a.jpg": [(10, 20), (10, 20)], "b.jpg": [(63, 0)]}


def pixels(dataset):
    """Each image's fixated (x, y), as often as they were counted."""
    planes = (dataset.fixations(index)[0].numpy() for index in range(len(dataset)))
    return {
        name: [(x, y) for x, y in np.argwhere(plane.T).tolist() for _ in range(plane[y, x])]
        for name, plane in zip(dataset.names, planes, strict=True)
    }


@pytest.mark.parametrize("seed", range(40))
def test_a_table_is_the_same_however_it_was_saved(tmp_path, seed):
    pick = random.Random(seed).choice
    separator, mark, pad = pick(",;\t|"), pick(".,"), pick(["", " "])
    order = random.Random(seed).sample(range(5), 5)
    headings = pick(
        [
            ("image", "x", "y"),
            ("IMAGE", "X", "Y"),
            ("Stimulus", "Fixation Position X [px]", "Fixation Position Y [px]"),
            ("image_name", "CURRENT_FIX_X", "CURRENT_FIX_Y"),
        ]
    )
    rows = [(*headings, "Dauer (µs)", "")]
    for line in CLEAN.splitlines()[1:]:
        name, *numbers = line.split(",")
        name = pick([name, name[0], name.upper(), f"C:\\study\\{name}", f"./study/{name}"])
        rows += [(name, *(n.replace(".", mark) for n in numbers), 'é;,\t"\nb.jpg,1,2', "1,5")]
        rows += pick([[], [("",) * 5], [(name, *[pick(["", ".", "NaN", "NA"])] * 2, "", "")]])
    text = io.StringIO(newline="")
    ending = pick(["\n", "\r\n", "\r"])
    text.write(pick(["", f"sep={separator}{ending}", f"# by a tracker, v2{ending}{ending}"]))
    quoting = pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    for row in rows:
        csv.writer(text, delimiter=separator, quoting=quoting).writerow(
            [pad + row[column] + pad for column in order]
        )
    encoding = pick(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
    table = text.getvalue().replace("\r\n", ending) + pick(["", ending * 2])
    assert pixels(Fixations(study(tmp_path, table.encode(encoding)))) == FOUND


@pytest.mark.parametrize(
    "table",
    [
        "image   x     y\na.jpg  10.5  20 \nb.jpg  63  0.25\n a.jpg 10 20.75",
        "# columns: image, x, y\nsep=:\n" + CLEAN.replace(",", ":"),
        CLEAN.replace("\na", ",\na").replace(",", ", "),
        "image,x,y\na,10.5,20\n# second viewer\n\ufeffy,x,image\n.25,6.3e1,b\n20.75,+10,a",
        "image;x;y\na;10,500;20,000\nb;63,000;0,250\na;10.000;20.750",
    ],
    ids=["aligned", "declared", "trailing", "joined", "three decimals"],
)
def test_tables_of_other_shapes(tmp_path, table):
    assert pixels(Fixations(study(tmp_path, table))) == FOUND


@pytest.mark.parametrize(
    ("names", "written", "encoding"),
    [
        (["0001.jpg", "0010.png"], ["1", "10.0"], "utf-8"),
        (["01.jpg", "1.jpg"], ["01", "1"], "utf-8"),
        (["a.jpg", "a.png"], ["a.jpg", "A.PNG"], "utf-8"),
        (["v1.2.jpg", "v1.jpg"], ["v1.2", "v1.bmp"], "utf-8"),
        (["p/x.png", "x.jpg"], ["D:\\images\\p\\x.jpg", "x.jpg"], "utf-8"),
        (["p/x.jpg", "q/y.jpg"], ["x", "y.jpg"], "utf-8"),
        (["#1.jpg", "NA.jpg"], ["#1", "NA"], "utf-8"),
        ([unicodedata.normalize("NFD", "bär.jpg"), "œuf.jpg"], ["BÄR", "œuf"], "cp1252"),
        (["дом.jpg", "кот.jpg"], ["дом.jpg", "кот.jpg"], "cp1251"),
        (["猫.jpg", "表.jpg"], ["猫.jpg", "表.jpg"], "cp932"),
    ],
)
def test_images_are_found_however_they_are_spelled(tmp_path, names, written, encoding):
    table = "image,x,y\n{},5,6\n{},7,8\n".format(*written).encode(encoding)
    found = pixels(Fixations(study(tmp_path, table, names)))
    assert found == {names[0]: [(5, 6)], names[1]: [(7, 8)]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "they are blank"),
        ("image,x,y\n\n", "it has no rows"),
        ("a.jpg,1,2\n", "lack the headings .* 'a.jpg,1,2'"),
        ("image,x [°],y [%]\n", "lack the headings"),
        ("PK\x03\x04\0\0", "a workbook"),
        ("X,image,x,y\n", "several columns are headed x"),
        (CLEAN + "a.jpg,10,5,20,5\n", "line 5: it has 5 cells under 3 headings"),
        (CLEAN + "\na.jpg;10;20\n", "line 6: it has only 1 of 3 cells"),
        (CLEAN + "a.jpg,12. Mai,3\n", "line 5: '12. Mai' is not a number"),
        (CLEAN + 'a.jpg,"1,024.5",3\n', "line 5: .* thousands separator"),
        ("image;x;y\na;9;9\na;1.024;3\n", "line 3: '1.024' could be in thousands"),
        (CLEAN + 'a,"1,024",3\n', "line 5: '1,024' could be in thousands"),
        (CLEAN + '"a.jpg,1,2\n' + CLEAN, "line 5: a quote is out of place"),
        (CLEAN + ",7,8\n", "line 5: it has a point, but names no image"),
        (CLEAN + "c,7,8\n", "line 5: 'c' could be any of p/c.jpg, q/c.jpg"),
        (CLEAN + "trial/a,7,8\nmain/a,7,8\n", "line 6: 'trial/a' and 'main/a' both fit only a.jpg"),
        (CLEAN + "a.png,7,8\n", "line 5: 'a.jpg' and 'a.png' both fit"),
        ("image,x,y\nr/c.jpg,7,8\n", r"names no image .* it names 'r/c.jpg' \(line 2\)"),
        ("image,x,y\na,,\n", "no row with both x and y"),
        ("image,x,y\na,0.5,0.25\na,0.9,0.1\na,1.1,0.5\n", "shares of a side"),
        (
            "image,x,y\n" + "a,9,9\na,-9,9\na,9,-9\na,-9,-9\n" * 30,
            "90 of 120 fixations lie outside",
        ),
    ],
    ids=range(21),
)
def test_doubt_is_an_error_with_its_cause(tmp_path, table, message):
    with pytest.raises(ValueError, match=rf"fixations\.csv.*{message}"):
        Fixations(study(tmp_path, table, ["a.jpg", "b.jpg", "p/c.jpg", "q/c.jpg"]))


def test_all_that_is_left_out_is_reported_and_changes_no_score(tmp_path):
    extra = "a,64,0\na,-0.5,3\nb,3,1e8\nb,.,.\ncross.png,1,2\ncross.png,3,4\n" + "b,0,0\n" * 10
    outputs = []
    for root, table in (tmp_path / "clean", CLEAN), (tmp_path / "messy", CLEAN + extra):
        study(root, table, ["a.jpg", "b.jpg", "unseen.jpg"])
        result = invoke("eval", "fixations", root, "-m", "center")
        assert result.exit_code == 0 and "nss" in result.stdout
        outputs.append(result.stdout)
    assert outputs[0] == outputs[1]
    for note in [
        "3 of 6 fixations lie outside their image, and were left out: a.jpg (2), b.jpg (1)",
        "2 rows for unknown images: 'cross.png' (line 9)",
        "left out 1 image without rows: unseen.jpg",
        "1 row without x or y",
        "10 rows at (0, 0)",
    ]:
        assert note in result.output


def test_hundreds_of_fixations_on_one_pixel_all_count(tmp_path):
    dataset = Fixations(study(tmp_path, "image,x,y\na,0,0\n" + "a,20,10\n" * 300), sigma=0.1)
    fixations, density = dataset[0][1]
    assert (fixations[0, 10, 20], density[0, 0, 0]) == (300, pytest.approx(1 / 300))
    assert "299 rows repeat the point before them" in str(dataset.notes())
    assert "top left quarter" in str(dataset.notes())


def test_matlabs_pixels_count_from_one(tmp_path):
    dataset = Fixations(study(tmp_path, "image,x,y\na,1,1\na,64.4,47.5\n"), origin=1)
    assert pixels(dataset) == {"a.jpg": [(0, 0), (63, 47)]}
