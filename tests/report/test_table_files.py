import gzip
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest

import estimand as es

NAMES = {"value": "b", "se": "se", "estimator": "method", "rep": "rep", "by": "rho", "truth": 1}
CLEAN = """\
rep,method,rho,b,se
1,naïve,0.1,1.25,0.5
2,naïve,0.1,-0.75,0.25
3,naïve,0.1,,
1,IV,0.1,1.5,
2,IV,0.1,2.125,0.5
3,IV,0.1,0.5,1.5
"""
FRAME = pd.DataFrame(
    {
        "rep": [1, 2, 3] * 2,
        "method": ["naïve"] * 3 + ["IV"] * 3,
        "rho": 0.1,
        "b": [1.25, -0.75, np.nan, 1.5, 2.125, 0.5],
        "se": [0.5, 0.25, np.nan, np.nan, 0.5, 1.5],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def missing_as(word):
    return re.sub(r"(?<=,)(?=,|\n)", word, CLEAN)


def with_row_names(text, delimiter, heading):
    header, *rows = text.splitlines()
    rows = [f'"{number}"{delimiter}{row}' for number, row in enumerate(rows, 1)]
    return "\n".join([heading + header, *rows])


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "R": with_row_names(missing_as("NA"), ",", '"",'),
    "R write.table": with_row_names(missing_as("NA").replace(",", " "), " ", ""),
    "R write.table with commas": with_row_names(missing_as("NA"), ",", ""),
    "Stata": missing_as(".").replace(",0.", ",.").replace("-0.", "-."),
    "Stata's extended missing": missing_as(".a"),
    "empty rows": CLEAN.replace("\n1,IV", "\n\n,,,,\n   \n1,IV") + ",,,,\n\n",
    "title": 'Results, "final" run\nfor rep method rho b se\n\n' + CLEAN,
    "title with semicolons": "sep=;\nErgebnisse;;;;\n" + GERMAN,
    "padding": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n").replace("se,", "se"),
    "capitals": CLEAN.replace("rep,method,rho,b,se", "Rep,Method,RHO,B,SE"),
    "typographic minus": CLEAN.replace("-", "−"),
    "exponents and signs": CLEAN.replace("1.25", "+125E-2").replace("\n2,IV", "\n2.0,IV"),
    "separate accent": CLEAN.replace("naïve", unicodedata.normalize("NFD", "naïve"), 1),
}


def assert_same(path, **options):
    expected = es.summarize(FRAME, **NAMES).summary()
    assert list(expected.bias) == [0.375, -0.75]
    pd.testing.assert_frame_equal(es.summarize(path, **NAMES, **options).summary(), expected)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("variant", SAME)
def test_files_as_people_save_them(saved, variant):
    assert_same(saved(SAME[variant]))


def test_compressed(saved):
    assert_same(saved(gzip.compress(CLEAN.encode()), "table.csv.gz"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_or_refused(saved, encoding):
    path = saved(CLEAN.encode(encoding))
    assert_same(path, encoding=encoding)
    with pytest.raises(ValueError, match=f"not utf-8 text.*{encoding}"):
        es.summarize(path, **NAMES)


def test_parquet_and_feather(tmp_path):
    FRAME.to_parquet(tmp_path / "table.parquet", row_group_size=2)
    FRAME.to_feather(tmp_path / "table.feather")
    assert_same(tmp_path / "table.parquet")
    assert_same(str(tmp_path / "table.feather"))


def test_stata_with_floats_and_value_labels(tmp_path):
    frame = FRAME.astype({"rho": "float32", "b": "float32", "method": "category"})
    frame.to_stata(tmp_path / "table.dta", version=118, write_index=False)
    assert_same(tmp_path / "table.dta")


def test_a_row_with_only_unread_cells_is_a_failure_and_an_empty_row_is_nothing(saved):
    row = es.summarize(saved("id,b\n1,2\n2,\n,\n3,4\n"), value="b").summary().iloc[0]
    assert (row.reps, row.failed, row.mean_estimate) == (3, 1, 3)


def test_one_column_of_decimal_commas(saved):
    assert es.summarize(saved("b\n0,5\n1,5\n"), value="b").summary().mean_estimate[0] == 1


def test_labels_are_not_mistaken_for_missing_values_or_rounded(saved):
    text = "seed,m,law,b\n9007199254740992,NA,None,1\n9007199254740993,NA,some,3\n"
    result = es.summarize(saved(text), value="b", estimator="m", rep="seed", by="law")
    assert result.replicates()[["law", "estimator", "rep"]].values.tolist() == [
        ["None", "NA", 2**53],
        ["some", "NA", 2**53 + 1],
    ]


def test_a_mark_that_could_separate_thousands_is_not_guessed(saved):
    path = saved('b,x\n"1,250",a\n750,b\n')
    with pytest.raises(ValueError, match=r"'1,250' in line 2.*decimals or thousands"):
        es.summarize(path, value="b")
    assert es.summarize(path, value="b", decimal=",").summary().mean_estimate[0] == 375.625


def test_stray_decimal_commas_are_not_taken_for_row_names(saved):
    with pytest.raises(ValueError, match="line 2 has 3 cells, but the header has 2"):
        es.summarize(saved("rep,b\n1,0,5\n2,0,7\n"), value="b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2.125", "failed"), "column 'b' has 'failed' in line 6"),
        ("title\n\n" + SAME["empty rows"].replace("2.125", "#DIV/0!"), "'#DIV/0!' in line 11"),
        (GERMAN.replace("2,125", "2.125"), "'2.125' in line 6.*',' for decimals"),
        (CLEAN.replace("2.125", '"2,125.5"'), "'2,125.5' in line 6"),
        (CLEAN.replace("2.125", "0x10"), "'0x10' in line 6"),
        (CLEAN + CLEAN, "'b' in line 8"),
        (CLEAN + "4,IV,0.", "line 8 has 3 cells"),
        (CLEAN.replace("se\n", "b\n"), "2 columns called 'b'"),
        (CLEAN.replace("method", "methods"), "no column 'method'.*Did you mean 'methods'"),
        ("x,y\n1,2\n", "it has 'x', 'y'"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.replace("\n", ",x\n").replace("0.25,x", '0.25,"x'), "line 3 opens a quote"),
        ("", "is empty"),
    ],
)
def test_faulty_files_are_refused_with_the_cause(saved, text, message):
    with pytest.raises(ValueError, match=message):
        es.summarize(saved(text), **NAMES)


@pytest.mark.parametrize("name", ["a.xlsx", "a.rds", "a.parquet", "a.dta"])
def test_other_or_damaged_formats_are_refused(saved, name):
    with pytest.raises(ValueError, match="cannot be read"):
        es.summarize(saved(CLEAN, name), **NAMES)
