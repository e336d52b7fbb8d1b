"""Each of the kit's checks fails on a planted fault, on real Paddle, through `paddle-matrix run`."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

SCRIPTS = Path(__file__).parents[1] / "scripts/kit"
Cells = dict[str, dict[str, Any]]


def run_case(name: str, release: str, out: Path) -> Cells:
    command = [str(Path(sys.executable).with_name("paddle-matrix")), "run", str(SCRIPTS / name)]
    command += ["--releases", release, "--runtime", "local", "--device", "cpu"]
    command += ["--no-timing", "--retries", "0", "--out", str(out)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return {cell["variant"]: cell for cell in json.loads((out / "results.json").read_text())["cells"]}


# One worker takes all the tests of a run, or each would make that run again.
RELEASES = [pytest.param(each, marks=pytest.mark.xdist_group(f"kit-{each}")) for each in ("2.2.2", "latest")]


@pytest.fixture(scope="module", params=RELEASES)
def planted(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Cells:
    return run_case("planted", request.param, tmp_path_factory.mktemp("planted") / "run")


def failed_checks(cell: dict[str, Any]) -> set[str]:
    return {check["name"] for check in cell["checks"] if not check["ok"]}


def test_healthy_training_passes_every_check_on_every_rank(planted: Cells) -> None:
    cell = planted["train_none"]
    assert cell["outcome"] == "pass"
    names = ["world size", "finite loss", "averaged model gradient", "same model weights"]
    passed = {(check["name"], check["rank"]) for check in cell["checks"] if check["ok"]}
    assert passed == {(name, rank) for name in names for rank in (0, 1)}
    assert len(cell["losses"]) == 3


@pytest.mark.parametrize(
    ("variant", "cause", "checks"),
    [
        ("train_nan", "nan-loss", {"finite loss", "averaged model gradient"}),
        ("train_unsynchronised", "gradient-not-averaged", {"averaged model gradient", "same model weights"}),
        ("train_summed", "gradient-not-averaged", {"averaged model gradient"}),
        ("train_rate", "weights-diverged", {"same model weights"}),
        ("train_alone", "ranks-alone", {"world size"}),
        ("single_detached", "wrong-gradient", {"slope"}),
        ("single_value", "wrong-result", {"square"}),
        ("single_own", "wrong-result", {"own check"}),
    ],
)
def test_a_planted_fault_is_wrong(planted: Cells, variant: str, cause: str, checks: set[str]) -> None:
    cell = planted[variant]
    assert (cell["outcome"], cell["cause"]) == ("wrong", cause)
    assert failed_checks(cell) == checks


def test_a_nan_is_put_down_to_the_rank_that_made_it(planted: Cells) -> None:
    assert planted["train_nan"]["rank"] == 1


def test_a_note_reaches_the_cell(planted: Cells) -> None:
    assert planted["single_none"]["outcome"] == "pass"
    assert "a remark from the script" in planted["single_none"]["notes"]


def test_unavailable_skips_with_its_reason(planted: Cells) -> None:
    assert planted["single_unavailable"]["outcome"] == "skipped"
    assert "needs a tape drive" in planted["single_unavailable"]["message"]


def test_an_op_is_compiled_once_even_after_a_killed_build(tmp_path: Path) -> None:
    cell = run_case("op_cache", "2.3.0rc0", tmp_path / "run")["cache"]
    assert cell["outcome"] == "pass", cell["message"]
    assert len(cell["checks"]) == 4
