"""Findings say what the cells show, and no more."""

from harness.analysis.findings import findings, turns
from harness.model.result import Attempt, VariantInfo
from harness.report.wording import finding_sentences
from tests.builders import make_case, make_cell, make_run

RELEASES = ("2.1.2", "2.2.2", "2.3.0rc0", "2.4.2", "2.5.2", "3.3.1")
LETTERS = {"p": "pass", "f": "fail", "w": "wrong", "s": "skipped", "b": "broken"}
MIXED = (Attempt(outcome="hang", cause="timeout"), Attempt(outcome="pass"), Attempt(outcome="pass"))


def row(letters, variant="reported", cards=2, **fields):
    """One letter a release; `?` is flaky, and `.` leaves the cell out."""
    for release, letter in zip(RELEASES, letters, strict=False):
        id = f"mlp/{variant}/{release}/N1C{cards}"
        if letter == "?":
            yield make_cell(id, verdict="flaky", attempts=MIXED)
        elif letter != ".":
            yield make_cell(id, LETTERS[letter], **fields)


def sentence(*cells, **fields):
    return finding_sentences(make_run(*cells, **fields))[0].partition("mlp/reported ")[2]


def test_a_finding_names_its_releases_the_single_card_and_the_remedy():
    run = make_run(
        *row("sff", cause="unused-parameters"), *row("ppp", "single_card", 1), *row("spp", "remedy")
    )
    assert finding_sentences(run) == [
        "[unused-parameters] mlp/reported fails on 2.2.2 and 2.3.0rc0 with 2 CPU ranks. "
        "Where it fails, single_card and the remedy pass."
    ]
    assert finding_sentences(run, "zh") == [
        "[unused-parameters] mlp/reported 在 2.2.2 和 2.3.0rc0 上以 2 个 CPU 进程运行时报错。"
        "在其失败的版本上：single_card 和规避方案通过。"
    ]


def test_a_span_covers_tested_releases_only():
    assert "on all 5 tested releases from 2.2.2 to 3.3.1" in sentence(*row("pfffff"))
    assert "on 2.1.2, 2.2.2, 2.4.2, 2.5.2 and 3.3.1 " in sentence(*row("ffsfff"))


def test_controls_that_did_not_run_are_not_said_to_pass():
    text = sentence(*row("ff"), *row("sb", "single_card", 1), *row("ps", "remedy"))
    assert text.endswith("single_card did not run; the remedy passes on 2.1.2, did not run on 2.2.2.")


def test_a_remedy_whose_losses_drift_does_not_simply_pass():
    text = sentence(*row("f"), *row("p", "remedy", drift=0.4, drift_from="3.3.1"))
    assert text.endswith("the remedy passes, but with drifting losses.")


def test_a_remedy_counts_only_on_as_many_cards():
    assert sentence(*row("f"), *row("p", "remedy", 1)).endswith("the remedy did not run.")


def test_controls_that_fail_or_are_flaky_say_so():
    one, two = finding_sentences(make_run(*row("f"), *row("w", cards=1), *row("?", "remedy")))[1:]
    assert one.endswith("with 1 CPU rank. Where it fails, the remedy did not run.")
    assert two.endswith("one rank does not pass either; the remedy is flaky.")


def test_single_card_speaks_for_reported_alone():
    found = findings(make_run(*row("f", "darknet"), *row("p", "single_card", 1)))
    assert [finding.single_card for finding in found] == [None]


def test_a_remedy_is_described_and_says_nothing_about_a_check_of_its_own():
    variants = {name: VariantInfo(script="a", about="no_sync") for name in ("reported", "remedy", "check")}
    cells = *row("f", cards=1), *row("p", "remedy", 1), *row("w", "check", 1)
    reported, check = finding_sentences(
        make_run(*cells, cases=(make_case().model_copy(update={"variants": variants}),))
    )
    assert reported.endswith("Where it fails, the remedy (no_sync) passes.")
    assert check.endswith("mlp/check gives a wrong result on 2.1.2 with 1 CPU rank.")


def test_a_bug_that_needs_a_gpu_is_not_claimed():
    case = make_case().model_copy(update={"variants": {"reported": VariantInfo(script="a", bug_needs="gpu")}})
    text = sentence(*row("f", exercised=False), cases=(case,))
    assert text.endswith("The reported bug needs a GPU, and was not exercised.")


def test_a_flaky_cell_is_neither_a_pass_nor_a_turn():
    run = make_run(*row("p?f"))
    assert turns(run) == []
    assert finding_sentences(run)[0] == (
        "[timeout] mlp/reported is flaky on 2.2.2 with 2 CPU ranks "
        "(1 of 3 attempts failed), and passes on 2.1.2."
    )


def test_causes_stand_together_with_surprises_first():
    cells = [*row("f", "a", cause="x"), *row("f", "b", cause="y"), *row("f", "c", cause="x")]
    found = findings(make_run(*cells, *row("f", "d", cause="y", verdict="new-failure")))
    assert [(one.cause, one.row.variant) for one in found] == [("y", "d"), ("y", "b"), ("x", "a"), ("x", "c")]


def test_turns_step_over_releases_that_did_not_run_and_merge_rows():
    found = turns(make_run(*row("psf.p"), *row("pbfsp", "other")))
    assert [(turn.kind, turn.before, turn.after, len(turn.cells)) for turn in found] == [
        ("fixed", "2.3.0rc0", "2.5.2", 2),
        ("broke", "2.1.2", "2.3.0rc0", 2),
    ]


def test_a_first_failure_after_a_skip_is_no_break():
    assert turns(make_run(*row("sff"))) == []
