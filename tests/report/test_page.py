import html
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot

import estimand as es

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
SECTIONS = ["Aims", "Data-generating mechanisms", "Estimands", "Methods", "Performance measures"]


def page_of(result, tmp_path, **options):
    result.report(tmp_path / "report.html", **options)
    return (tmp_path / "report.html").read_text(encoding="utf-8")


def captions(page):
    return re.findall(r'<img [^>]*alt="([^"]*)"', page)


def command(*arguments):
    code = "from estimand.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, encoding="utf-8"
    )


def test_the_page_has_its_sections_and_what_reproduces_it(one, tmp_path):
    page = page_of(one, tmp_path, aims="Does shrinking pay?")
    assert re.findall("<h2>(.*)</h2>", page) == [*SECTIONS, "Failures", "Reproducing"]
    for text in ("Does shrinking pay?", "<dd>731</dd>", np.__version__, "def shrunk(x):"):
        assert text in page
    assert "Zip plot of the intervals." in captions(page)
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.*?)"', page))
    assert not pyplot.get_fignums()


def test_the_plots_suit_the_study(crossed, large, exact, tmp_path):
    assert {"Coverage against n.", "How the error shrinks with n."} <= set(
        captions(page_of(crossed, tmp_path))
    )
    assert "Coverage in every scenario." in captions(page_of(large, tmp_path))
    assert captions(page_of(exact, tmp_path)) == ["Bias against p.", "RMSE against p."]


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        ({"p": [0.01, 0.5]}, {"pvalue": "p"}, "rejection rate"),
        ({"b": [None, None], "id": [1, 2]}, {"value": "b", "truth": 0}, "failed in 100%"),
        ({"b": [2.0]}, {"value": "b", "truth": 2}, "1 replication,"),
        ({"b": [1, 1, 1], "s": 0}, {"value": "b", "se": "s", "truth": 1}, "coverage"),
        ({"l": [-np.inf, 0]}, {"lower": "l", "truth": 1}, "inf"),
    ],
)
def test_sparse_results_still_have_a_report(tmp_path, table, options, expected):
    assert expected in page_of(es.summarize(table, **options), tmp_path)


def test_a_run_that_kept_nothing_has_the_plots_of_its_measures(tmp_path):
    result = es.simulate(
        lambda rng, n: rng.normal(size=n), np.mean, 0, grid={"n": [2, 4, 8]}, reps=9, seed=1, keep=0
    )
    assert captions(page_of(result, tmp_path)) == ["Bias against n.", "RMSE against n."]


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_names_stay_text_in_a_browser(awkward, tmp_path):
    result, names = awkward
    page_of(result, tmp_path, title="</title><script>a</script>", aims="<i>aims</i>")
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    dom = subprocess.run(
        [BROWSER, *flags, f"--user-data-dir={tmp_path / 'profile'}", tmp_path / "report.html"],
        capture_output=True, encoding="utf-8", timeout=120, check=True,
    ).stdout  # fmt: skip
    assert not re.search('<script|<i>|<img src="?x', dom)
    cells = {html.unescape(cell) for cell in re.findall(r"<td[^>]*>([^<]*)</td>", dom)}
    assert cells >= {*names, "EstimationError: <img src=x> & $_|%"}


def test_the_commands_summarize_save_and_report(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("rep;m;b\n" + "".join(f"{rep};A;{rep},0\n" for rep in range(1, 6)))
    options = ["--value", "b", "--truth", "3", "--estimator", "m", "--rep", "rep"]
    run = command("summarize", table, *options, "--measure", "mse", "--save", tmp_path / "saved")
    assert "2.00 (0.84)" in run.stdout, run.stderr
    run = command("report", tmp_path / "saved", "--title", "Five estimates")
    assert run.returncode == 0, run.stderr
    page = (tmp_path / "saved.html").read_text(encoding="utf-8")
    assert "<h1>Five estimates</h1>" in page
    assert "1.41 (0.30)" in page


def test_the_command_explains_a_bad_table_and_never_overwrites_it(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("b\n1\noops\n")
    for options, message in (([], "'oops' in line 3"), (["--report", table], "overwrite")):
        run = command("summarize", table, "--value", "b", *options)
        assert run.returncode == 1
        assert message in run.stderr
        assert "Traceback" not in run.stderr
    assert table.read_text() == "b\n1\noops\n"
