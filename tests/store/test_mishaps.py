"""Kills, interrupts, full disks and damaged files lose no finished work."""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from damage import opens_or_is_refused
from stored_studies import assert_same, contents, run_saving_often, sized

import estimand as es
from estimand.execution.progress import Progress
from estimand.store import session

ENDLESS = 10**13


def latest_state(folder):
    return max(folder.glob("state-*.parquet"), default=None)


def wait_for_a_save(folder, child):
    before = latest_state(folder)
    while latest_state(folder) == before:
        assert child.is_alive()
        time.sleep(0.002)


@pytest.fixture(scope="module")
def start():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["estimand.store.session", "pandas", "scipy.stats"])
    children = []

    def start(folder, **options):
        options = {"reps": ENDLESS, "seed": 1, "workers": 1} | options
        children.append(context.Process(target=run_saving_often, args=(folder, [200], options)))
        children[-1].start()
        return children[-1]

    yield start
    for child in children:
        child.kill()


def reps_in(result):
    return int(result.summary()["reps"][0])


def assert_resumes(folder, **options):
    """To a little past what is there, so that the test does not depend on the machine's speed."""
    stopped = es.load(folder)
    assert not stopped.complete
    (outcome,) = stopped.outcomes.values()
    reps, study = outcome.done[-1].stop + 1500, sized(200)
    options = {"seed": 1, "workers": 1} | options
    assert_same(study.run(reps, store=folder, **options), study.run(reps, **options))


@pytest.mark.parametrize(
    "options", [{"workers": 2}, {"engine": "python", "keep": "all"}], ids=["native", "python"]
)
def test_sigkill_at_20_random_moments(tmp_path, start, options):
    moments, counts = random.Random(0), []
    for _ in range(20):
        child = start(tmp_path, **options)
        wait_for_a_save(tmp_path, child)
        time.sleep(moments.uniform(0, 0.06))
        child.kill()
        child.join()
        counts.append(reps_in(es.load(tmp_path)))
    assert counts == sorted(set(counts))
    assert_resumes(tmp_path, **options)
    assert not list(tmp_path.glob("*.partial"))


def test_a_second_run_is_refused_but_a_reader_is_not(tmp_path, start):
    child = start(tmp_path, engine="python")
    wait_for_a_save(tmp_path, child)
    with pytest.raises(es.StoreError, match="another run is writing"):
        sized(200).run(10, seed=1, engine="python", store=tmp_path)
    counts = [reps_in(es.load(tmp_path)) for _ in range(20)]
    child.terminate()
    child.join()
    assert counts == sorted(counts) and child.exitcode == 128 + signal.SIGTERM
    assert_resumes(tmp_path, engine="python")


@pytest.fixture
def interrupt_midway(monkeypatch):
    def arrange(number):
        advance, sent = Progress.advance, []

        def advance_and_signal(self, replications):
            advance(self, replications)
            if self.done and not sent:
                sent.append(threading.Timer(0.02, os.kill, (os.getpid(), number)))
                sent[0].start()

        monkeypatch.setattr(Progress, "advance", advance_and_signal)

    return arrange


@pytest.mark.parametrize("path", ["native", "python", "executor"])
@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_an_interrupt_goes_on_up_with_what_was_finished(
    tmp_path, interrupt_midway, path, number, raised
):
    options = {"engine": "python"} if path == "python" else {}
    handler = signal.getsignal(number)
    interrupt_midway(number)
    with ThreadPoolExecutor(1) as pool, pytest.raises(raised) as interrupt:
        executor = pool if path == "executor" else None
        sized(200).run(ENDLESS, seed=1, workers=1, store=tmp_path, executor=executor, **options)
    partial = interrupt.value.result
    assert signal.getsignal(number) is handler
    assert not partial.complete and "Incomplete" in str(partial)
    assert_same(es.load(tmp_path), partial)
    whole = sized(200).run(reps_in(partial), seed=1, workers=1, **options)
    assert partial.summary().equals(whole.summary())


def test_a_bare_except_does_not_swallow_an_interrupt():
    def stubborn(x):
        try:
            if x[0] > 4:
                signal.raise_signal(signal.SIGINT)
        except BaseException:
            pass
        return x[0]

    with pytest.raises(KeyboardInterrupt) as interrupt:
        sized(1, estimators=[stubborn]).run(100_000, seed=1, engine="python", workers=1)
    assert 0 < reps_in(interrupt.value.result) < 100_000


def test_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "SAVE_SECONDS", 0.0)
    study, limits = sized(200), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = study.run(1500, seed=1, store=tmp_path)
    # Past this limit a write fails halfway, as on a full disk.
    resource.setrlimit(resource.RLIMIT_FSIZE, (8_000, limits[1]))
    try:
        with pytest.raises(es.StoreError, match=r"cannot write to .*File too large") as error:
            study.run(ENDLESS, seed=1, store=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(error.value.result.replicates()) > 2 * 1500
    assert es.load(tmp_path).summary().equals(before.summary())
    assert not list(tmp_path.glob("*.partial"))
    assert_resumes(tmp_path)


@pytest.mark.filterwarnings("ignore:.*is missing, so the replications")
def test_each_truncated_file_is_named_and_costs_only_its_own_work(tmp_path):
    study, good = sized(5), tmp_path / "good"
    study.run(1500, seed=1, store=good)
    older = set(contents(good))
    whole = study.run(3000, seed=1, store=good)
    for name, content in contents(good).items():
        if name in ("summary.parquet", "manifest-copy.json"):
            continue
        folder = shutil.copytree(good, tmp_path / name)
        (folder / name).write_bytes(content[: len(content) // 2])
        before = contents(folder)
        with pytest.raises(es.StoreError, match=f"{name} is damaged"):
            es.load(folder)
        with pytest.raises(es.StoreError, match=f"{name} is damaged"):
            study.run(3000, seed=1, store=folder)
        assert contents(folder) == before
        if name == "manifest.json":
            shutil.copy(folder / "manifest-copy.json", folder / name)
        else:
            (folder / name).unlink()
        if name not in older:
            assert reps_in(es.load(folder)) == 1500
        assert_same(study.run(3000, seed=1, store=folder), whole)


def test_a_store_with_any_one_value_altered_opens_or_is_refused():
    opened = [opens_or_is_refused(random.Random(seed).randrange) for seed in range(400)]
    assert 40 < sum(opened) < 200


def test_a_flipped_bit_is_noticed(tmp_path):
    value = sized(5).run(1500, seed=1, store=tmp_path).replicates()["value"][7]
    (path,) = tmp_path.glob("records-*")
    damaged = path.read_bytes().replace(value.tobytes(), np.nextafter(value, 9).tobytes())
    path.write_bytes(damaged)
    with pytest.raises(es.StoreError, match=f"{path.name} is damaged"):
        es.load(tmp_path)


@pytest.mark.parametrize("name", ["manifest.json", "summary.parquet"])
def test_other_peoples_files_are_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(es.StoreError, match=name):
        sized(5).run(10, store=tmp_path)
    with pytest.raises(es.StoreError, match="cannot write"):
        sized(5).run(10, store=tmp_path / name)
    assert contents(tmp_path) == {name: b"{}"}
