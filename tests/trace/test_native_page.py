from pathlib import Path


def test_the_page_of_native_functions_is_current(load_module):
    script = load_module(Path(__file__).parents[2] / "scripts" / "native_page.py")
    page = script.PAGE.read_text(encoding="utf-8")
    assert page == script.page(), "run scripts/native_page.py"
    assert "`cumsum`" in page and "`ttest_ind`" in page
