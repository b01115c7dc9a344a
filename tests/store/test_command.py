import signal
import subprocess
import sys
import time
from subprocess import PIPE

import pytest
from stored_studies import assert_same, sized

import estimand as es
from estimand.cli import main

STUDY = """
from stored_studies import sized
study = sized(5, 10)
if __name__ == "__main__":
    raise SystemExit("this is not for the command")
"""


@pytest.fixture
def estimand(tmp_path, monkeypatch, capsys):
    (tmp_path / "study.py").write_text(STUDY)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def command(line):
        monkeypatch.setattr(sys, "argv", ["estimand", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return command


def test_run_in_shards_and_merge(estimand):
    for index in range(3):
        line = f"run study.py --reps 3e3 --seed 1 --workers 1 --shard {index}/3 --store out/{index}"
        code, _, progress = estimand(line)
        assert code == 0 and "100%" in progress
    whole = sized(5, 10).run(3000, seed=1)
    assert estimand("merge out/2 out/0 out/1 -o whole") == (0, f"{whole}\n", "")
    assert_same(es.load("whole"), whole)
    code, _, said = estimand("merge out/0")
    assert (code, said) == (1, "estimand: cannot merge: of 3 shards, these are missing: 1-2\n")


def test_run_prints_the_result(estimand):
    result = sized(5, 10).run(1e5, seed=3, until={"bias": 0.02}, keep=0)
    line = "run study.py --reps 100000 --seed 3 --until bias=0.02 --keep 0 --no-progress"
    assert estimand(line) == (0, f"{result}\n", "")


def test_help_lists_the_commands(estimand):
    code, text, _ = estimand("--help")
    assert code == 0 and all(name in text for name in ("run", "merge", "report", "summarize"))


@pytest.mark.parametrize(
    "line",
    [
        "absent.py",
        "study.py --reps many",
        "study.py --reps 0",
        "study.py --shard 3",
        "study.py --shard 0/2 --store a",
        "study.py --shard 0/2 --seed 1",
        "study.py --until bias",
    ],
)
def test_bad_usage_is_2(estimand, line):
    assert estimand(f"run {line}")[0] == 2


def test_a_refusal_is_1_and_an_error_in_the_study_is_3(estimand, tmp_path):
    assert estimand("run study.py --reps 10 --seed 1 --store a")[0] == 0
    code, _, said = estimand("run study.py --reps 10 --seed 2 --store a")
    assert code == 1 and "the seed was 1" in said and "Traceback" not in said
    (tmp_path / "empty.py").write_text("")
    code, _, said = estimand("run empty.py")
    assert code == 1 and "must define `study`" in said
    (tmp_path / "bad.py").write_text(
        "import estimand as es\nstudy = es.Study(lambda: int('x'), abs)"
    )
    code, _, said = estimand("run bad.py")
    assert code == 3 and 'bad.py", line 2' in said


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_has_the_shells_code(tmp_path, number):
    (tmp_path / "study.py").write_text(
        "import estimand as es, estimand.store.session\nes.store.session.SAVE_SECONDS = 0\n"
        "study = es.Study(lambda rng: rng.normal(), lambda x: x, 0)"
    )
    line = [sys.executable, "-m", "estimand", "run", "study.py", "--reps", "1e15", "--store", "a"]
    with subprocess.Popen(line, cwd=tmp_path, stdout=PIPE, stderr=PIPE, text=True) as child:
        while not list(tmp_path.glob("a/state-*.parquet")) and child.poll() is None:
            time.sleep(0.01)
        child.send_signal(number)
        printed, said = child.communicate()
    assert child.returncode == 128 + number
    assert "Incomplete" in printed and "The same command goes on" in said
    assert printed == f"{es.load(tmp_path / 'a')}\n"
