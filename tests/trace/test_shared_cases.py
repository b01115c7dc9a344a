"""The reference cases that are kept beside the repository."""

from engines import simulate_unchecked


def test_fine_print_agrees_on_2000_data_sets(shared, load_module):
    cases = load_module(shared / "semantics.py")
    result = simulate_unchecked(cases.model, cases.CASES, grid={"n": 12}, reps=2000)
    assert list(result.engines.values()).count("native") >= 26


def test_studies_agree_and_are_nearly_all_native(shared, load_module):
    engines = []
    for path in sorted((shared / "studies").glob("*.py")):
        study = load_module(path)
        # An optimiser with numerical derivatives magnifies the last bit of the data.
        settings = {"estimand": study.ESTIMAND, "grid": study.GRID, "reps": 16, "rtol": 1e-4}
        engines += simulate_unchecked(study.model, study.ESTIMATORS, **settings).engines.values()
    assert engines.count("native") / len(engines) >= 0.95
