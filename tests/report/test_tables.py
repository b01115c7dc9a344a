import html
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import estimand as es
from estimand.report.display import with_error
from estimand.report.latex import escape


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.0167662, 0.0047787, "0.0168 (0.0048)"),
        (-0.00001, 0.0047, "0.0000 (0.0047)"),
        (0.5, 0.0996, "0.50 (0.10)"),
        (123456.0, 1234.0, "123500 (1200)"),
        (1e9 + 0.123, 0.01, "1000000000.123 (0.010)"),
        (1.2342e-12, 2.2e-14, "1.234e-12 (2.2e-14)"),
        (2e-15, 2.2e-14, "0.2e-14 (2.2e-14)"),
        (0.25, 0, "0.25"),
        (np.inf, np.nan, "inf"),
        (np.nan, np.nan, ""),
    ],
)
def test_only_the_supported_digits_are_shown(value, error, text):
    assert with_error(value, error) == text


@given(st.floats(-1e6, 1e6), st.integers(-200, 200), st.floats(1, 10))
def test_rounding_loses_little_beside_the_error(errors, power, mantissa):
    error = mantissa * 10.0**power
    shown, shown_error = map(float, with_error(errors * error, error).rstrip(")").split(" ("))
    assert shown_error == pytest.approx(error, rel=0.051, abs=0)
    assert abs(shown - errors * error) <= 0.051 * error


def test_the_printout_fits_the_terminal_and_loses_no_measure(one, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text, row = str(one), one.summary().iloc[0]
    assert max(map(len, text.splitlines()[1:])) <= 80
    for name in ("bias", "empirical_se", "rmse", "model_se", "coverage", "width"):
        assert with_error(row[name], row[f"{name}_mcse"]) in text
    assert "seed 731" in text


def test_a_long_printout_says_what_it_leaves_out(large):
    assert "320 more rows" in str(large)
    assert "320 more rows" in large._repr_html_()
    assert large.to_markdown().count("\n|") == 401


def test_an_exact_result_says_so(exact):
    for text in (str(exact), exact.to_markdown(), exact.to_latex(), exact._repr_html_()):
        assert "Exact" in text
        assert "replications" not in text


def test_failures_are_gathered_over_scenarios(awkward):
    result, _ = awkward
    assert "conditional on success" in str(result)
    assert f"{result.failures()['count'].sum()} × error: EstimationError: <img src=x>" in str(
        result
    )


def test_the_ledger_is_shown():
    ledger = es.Ledger(
        model="normal",
        parameter="its mean",
        observed_estimand=("the mean of replies", 62),
        scientific_target=("the mean of all", 44),
        bridging_assumptions="replying is <unrelated>",
        what_would_break_it="the content reply more",
    )
    result = es.simulate(lambda rng: rng.normal(62, 1, 4), np.mean, ledger=ledger, reps=99, seed=1)
    assert "Bridging assumptions: replying is <unrelated>" in str(result)
    assert "gap 18" in str(result)
    assert "replying is &lt;unrelated&gt;" in result._repr_html_()


def test_an_unknown_measure_is_named(one):
    with pytest.raises(ValueError, match="Did you mean 'coverage'"):
        one.to_markdown(["covrage"])


def rendered(result):
    return MarkdownIt().enable(["table", "strikethrough"]).render(result.to_markdown())


def test_names_stay_text_in_markdown_and_html(awkward):
    result, names = awkward
    for page in (rendered(result), result._repr_html_()):
        cells = {html.unescape(cell) for cell in re.findall(r"<td[^>]*>([^<]*)</td>", page)}
        assert cells >= {*names, "$a_^$ | <i>", "50% & up", "<b>$\\mu_$</b>"}
        assert "<img" not in page


@given(
    st.text("ab1 _*`|\\<>&$[]()!#~-+.;", min_size=1, max_size=8).filter(lambda t: t == t.strip())
)
def test_any_name_survives_markdown(name):
    page = rendered(es.summarize({"m": [name] * 2, "b": [1, None]}, value="b", estimator="m"))
    assert html.unescape(re.search(r"<td[^>]*>([^<]*)</td>", page)[1]) == name
    assert html.unescape(re.search(r"<p>([^<]*) failed in", page)[1]) == name


def test_latex_escapes():
    assert escape("a_b & 5% $") == r"a\_b \& 5\% \$"
    assert escape("σ²") == r"\ensuremath{\sigma}\textsuperscript{2}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_and_fits_the_page(tmp_path, one, large, exact, awkward):
    greek = "".join(map(chr, [*range(0x391, 0x3A2), *range(0x3A3, 0x3AA), *range(0x3B1, 0x3CA)]))
    extreme = es.summarize({"b": [1e-12, -3e-12], "lo": -np.inf}, value="b", lower="lo", truth=0)
    tables = [
        one.to_latex(caption=" ".join(f'{greek}≤×±"é_&'), label="tab:first_one"),
        *(result.to_latex() for result in (large, exact, awkward[0], extreme)),
    ]
    (tmp_path / "paper.tex").write_text(
        "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n"
        + "\\clearpage\n".join(tables)
        + "\\end{document}",
        encoding="utf-8",
    )
    run = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"],
        cwd=tmp_path, capture_output=True, text=True, errors="replace",
    )  # fmt: skip
    assert run.returncode == 0, run.stdout[-2000:]
    assert not re.search("Overfull|too large|Missing character", run.stdout), run.stdout


def test_replications_with_no_truth_are_mentioned():
    def model(rng, cut):
        x = rng.normal(size=3)
        return {"x": x, "_effect": np.where(x[0] > cut, np.nan, 0.0)}

    def printed(cut):
        study = es.Study(model, lambda x: x.mean(), lambda _effect: _effect, grid={"cut": cut})
        return str(study.run(200, seed=1))

    assert "missing or infinite in some replications" in printed(1)
    assert "missing" not in printed(99)
