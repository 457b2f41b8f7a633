import re
import shutil
import subprocess

import pytest

import torchsal
from tests.evaluation.results import METHODS, channel, fixations, objects
from torchsal.evaluation import compare, latex_table, markdown_table

ODD = ["[a]*b*", r"5% & #1 $x^2$ {y}_~\z", '<b>|"q" `t` --x', "_é λ=2 ß_", "方法", "long/" * 20]


def cells(markdown):
    """By method and heading."""
    lines = [line[2:-2].split(" | ") for line in markdown.splitlines() if line.startswith("|")]
    return {label: dict(zip(lines[0][1:], row, strict=True)) for label, *row in lines[2:]}


@pytest.fixture(scope="module")
def result():
    return torchsal.evaluate(METHODS, objects(20, seed=2), segment=False)


def test_the_best_is_bold_and_the_tests_are_marked(result):
    table = cells(markdown_table(result))
    for metric, heading in ("mae", "mae ↓"), ("max_f", "max_f ↑"):
        ranked = sorted(result, key=lambda label: result[label][metric], reverse=metric != "mae")
        best, close, far = (f"{result[label][metric]:.3f}" for label in ranked)
        assert [table[label][heading] for label in ranked] == [f"**{best}**", f"{close}†", far]
    clear, red = result.select(["blue", "red"]), f"{result['red']['max_f']:.3f}"
    assert cells(markdown_table(clear))["red"]["max_f ↑"] == rf"**{red}**\*"
    assert rf"red & \textbf{{{red}}}\rlap{{$^*$}} \\" in latex_table(clear, metrics=["max_f"])


def test_ties_are_all_bold():
    result = torchsal.evaluate({"a": channel(0), "b": channel(0)}, objects(4), segment=False)
    table = cells(markdown_table(result))
    assert table["a"] == table["b"]
    assert all(re.fullmatch(r"\*\*[\d.]+\*\*", cell) for cell in table["a"].values())


def test_sets_stand_side_by_side_with_a_dash_for_what_one_lacks():
    methods = {"red": channel(0), "blue": {"y": channel(2)}}
    result = compare(methods, {"x": objects(3), "y": objects(4, seed=1)}, segment=False)
    assert cells(markdown_table(result, metrics=["iou"]))["blue"] == {
        "x iou ↑": "–",
        "y iou ↑": f"{result['y', 0]['blue']['iou']:.3f}",
    }
    with pytest.raises(ValueError, match="no metric 'nss'; choose from max_f"):
        markdown_table(result, metrics=["nss"])


@pytest.fixture(scope="module")
def odd():
    sets = {"a_b & c": objects(2), "#1": fixations(2)}
    return compare(dict.fromkeys(ODD, channel(0)), sets, noise=[0, 0.1], segment=False)


def test_names_stay_text_in_markdown(odd):
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable("table")
    inlines = [token.children for token in parser.parse(markdown_table(odd)) if token.children]
    assert set(ODD) <= {children[0].content for children in inlines if len(children) == 1}


def test_names_stay_text_in_latex(odd):
    table = latex_table(odd)
    assert table.isascii() and table.count(r"\label{tab:a-b-c-1}") == 1
    assert r"5\% \& \#1 \$x\textasciicircum{}2\$ \{y\}\_\textasciitilde{}\textbackslash{}z" in table
    assert r"\_\'{e} $\lambda$=2 \ss{}\_" in table and "{[}U+65B9]{[}U+6CD5]" in table


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_compiles_and_fits_the_page(odd, tmp_path):
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        f"{latex_table(odd)}\\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert not re.search("Overfull|too large", log)
