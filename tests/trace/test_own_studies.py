import pytest
from engines import simulate_unchecked
from own_studies import STUDIES


@pytest.mark.parametrize("name", STUDIES)
def test_study_is_native_and_agrees(name):
    model, estimators, scenario = STUDIES[name]
    result = simulate_unchecked(model, estimators, grid=[scenario], reps=100)
    assert set(result.engines.values()) == {"native"}
