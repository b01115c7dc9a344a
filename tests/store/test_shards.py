import random
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stored_studies import assert_same, median, picky, sized

import estimand as es
from estimand.execution.collector import Collector
from estimand.execution.extent import Extent
from estimand.record import Record
from estimand.store import shards as merging
from estimand.trace.path import LOGGED


def run_shards(study, folder, reps, shards, **options):
    folders = [folder / str(index) for index in range(shards)]
    for index, own in enumerate(folders):
        assert study.run(reps, seed=1, shard=(index, shards), store=own, **options).complete
    return folders


@pytest.mark.parametrize(
    ("reps", "shards", "engine"),
    [
        (3, 5, "auto"),
        (1000, 7, "auto"),
        (150_000, 7, "auto"),
        (400_000, 3, "auto"),
        (1500, 4, "python"),
    ],
)
def test_shards_merge_in_any_order(tmp_path, reps, shards, engine):
    study = sized(5, 10)
    folders = run_shards(study, tmp_path, reps, shards, engine=engine)
    whole = study.run(reps, seed=1, engine=engine)
    for seed in range(2):
        random.Random(seed).shuffle(folders)
        assert_same(es.merge(folders), whole, replicates=not seed)
    assert_same(es.merge(tmp_path), whole, replicates=False)


def test_a_large_merge_goes_a_few_scenarios_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "KEPT_BYTES", 50_000)
    study = sized(3, 4, 5, 6, 7)
    merged = es.merge(run_shards(study, tmp_path / "shards", 3000, 2))
    merged.save(tmp_path / "merged")
    for result in (merged, es.load(tmp_path / "merged")):
        assert_same(result, study.run(3000, seed=1))


def test_saved_shards_merge_and_the_whole_extends(tmp_path):
    study = sized(5)
    for index in range(3):
        study.run(120_000, seed=1, shard=(index, 3)).save(tmp_path / "shards" / str(index))
    es.merge(tmp_path / "shards").save(tmp_path / "whole")
    assert_same(study.run(130_000, store=tmp_path / "whole"), study.run(130_000, seed=1))


def test_a_merge_names_what_is_wrong(tmp_path):
    study = sized(5)
    folders = run_shards(study, tmp_path, 600, 6)
    with pytest.raises(es.StoreError, match="of 6 shards, these are missing: 1-3,5"):
        es.merge([folders[0], folders[4]])
    shutil.copytree(folders[2], tmp_path / "again")
    with pytest.raises(es.StoreError, match=r"shard 2 is repeated \(.*again"):
        es.merge([*folders, tmp_path / "again"])
    with pytest.raises(es.StoreError, match="absent is not a stored result"):
        es.merge([*folders, tmp_path / "absent"])

    others = {
        "the seed was 1 and is now 2": (study, {"seed": 2}),
        "reps was 600 and is now 700": (study, {"reps": 700}),
        "the number of shards was 6": (study, {"shard": (0, 7)}),
        "it was not run with shard": (study, {"shard": None}),
        "the grid has changed": (sized(6), {}),
        "the list of estimators": (sized(5, estimators=[picky, median]), {}),
    }
    for index, (named, (other, options)) in enumerate(others.items()):
        odd = tmp_path / f"odd{index}"
        other.run(**{"reps": 600, "seed": 1, "shard": (0, 6), "store": odd} | options)
        with pytest.raises(es.StoreError, match=f"odd{index}.*foreign.*{named}.*missing: 0"):
            es.merge([odd, *folders[1:]])

    for state in folders[3].glob("state-*"):
        state.unlink()
    with pytest.raises(es.StoreError, match="unfinished: 3 "):
        es.merge(folders)


def test_shards_that_each_have_their_own_seed(tmp_path):
    for index in range(9):
        sized(5).run(90, seed=index, shard=(index, 9), store=tmp_path / str(index))
    with pytest.raises(es.StoreError, match=r"8 is foreign.*the seed was 0 and is now 1"):
        es.merge(tmp_path)


def test_constants_that_differ_in_the_last_bit_merge_with_a_warning(tmp_path):
    def run(shift, index, folder):
        study = es.Study(lambda rng: rng.normal(shift, 1, 3), np.mean, 1)
        study.run(100, seed=1, shard=(index, 2), store=tmp_path / folder)
        return tmp_path / folder

    first = run(1.0, 0, "a")
    with pytest.warns(es.EstimandWarning, match="last digits"):
        assert es.merge([first, run(np.nextafter(1.0, 0), 1, "b")]).complete
    with pytest.raises(es.StoreError, match="the value of shift"):
        es.merge([first, run(1.001, 1, "c")])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"shard": (0, 2), "seed": None}, "needs a seed"),
        ({"shard": (2, 2)}, "counts from 0"),
        ({"shard": (-1, 2)}, "at least 0"),
        ({"shard": 1}, "pair"),
        ({"shard": (0, 2), "until": {"bias": 1}}, "until cannot go with shard"),
    ],
)
def test_bad_shards(options, named):
    with pytest.raises((ValueError, TypeError), match=named):
        sized(5).run(10, **{"seed": 1} | options)


@given(st.integers(1, 2**53), st.integers(1, 50))
def test_shards_tile_the_replications_evenly(reps, shards):
    spans = [Extent(reps, shard=(index, shards)).span for index in range(shards)]
    assert [span.start for span in spans] + [reps] == [0] + [span.stop for span in spans]
    assert max(map(len, spans)) <= 1.02 * reps / shards + 1


RECORD = Record({"a": ()}, {"e": {"a": ()}})
RECORDS = np.full((5000, RECORD.width), np.nan)
RECORDS[:, :2] = 0
RECORDS[:, 2] = np.random.default_rng(0).choice([0, LOGGED + 1, LOGGED + 2], 5000)
RECORDS[:, 3:5] = np.random.default_rng(1).normal(1, 1, (5000, 2))


def collected(pieces):
    collector = Collector({}, RECORD, 0.95, 4000, ["x", "y"])
    for piece in pieces:
        collector.add(piece)
    (outcome,) = Collector.outcomes([collector], 1)
    collector.hand_over_kept(outcome)
    return es.Result({"": outcome}, 0.95)


def piece_of(start, stop, swapped=False):
    """`swapped` numbers the two causes of failure the other way round."""
    records = RECORDS[start:stop].copy()
    if swapped:
        records[records[:, 2] > 0, 2] = 2 * LOGGED + 3 - records[records[:, 2] > 0, 2]
    collector = Collector({}, RECORD, 0.95, 4000, ["y", "x"] if swapped else ["x", "y"])
    collector.tally.add(start, records.reshape(-1))
    return collector.piece()


@given(st.sets(st.integers(1, 4999), max_size=8), st.randoms())
def test_any_cuts_in_any_order_give_the_same_bits(cuts, shuffler):
    edges = [0, *sorted(cuts), 5000]
    pieces = [piece_of(edges[i], edges[i + 1], i % 2) for i in range(len(edges) - 1)]
    shuffler.shuffle(pieces)
    assert_same(collected(pieces), collected([piece_of(0, 5000)]))


@pytest.mark.parametrize("second", [(0, 2048), (1000, 1030), (1024, 2048), (2049, 2051)])
def test_nothing_is_tallied_twice(second):
    with pytest.raises(ValueError, match="twice"):
        collected([piece_of(500, 2050), piece_of(*second)])
