"""Outcomes against expectations."""

from collections.abc import Sequence

from harness.diagnosis import normalise_message
from harness.errors import BROKEN, OK, SURPRISE
from harness.model.base import NOT_RUN, Verdict
from harness.model.case import Expectation
from harness.model.result import Attempt, Run

Behaviour = tuple[str, str | None, str]
VAGUE_CAUSES = ("unknown", "wrong-result", "missing-api", "missing-module")  # the message tells which


def verdict_of(attempt: Attempt, expected: Expectation | None) -> Verdict | None:
    if attempt.outcome in NOT_RUN:
        return None
    if expected is None or expected.outcome == "pass":
        return "expected" if attempt.outcome == "pass" else "new-failure"
    if attempt.outcome == "pass":
        return "fixed"
    same = (attempt.outcome, attempt.cause) == (expected.outcome, expected.cause)
    return "expected" if same and (expected.message or "") in (attempt.message or "") else "changed"


def overall(attempts: Sequence[Attempt], expected: Expectation | None) -> tuple[Attempt, Verdict | None]:
    """The attempt that a cell reports, and its verdict. One that did not run says nothing about Paddle."""
    ran = [attempt for attempt in attempts if attempt.outcome not in NOT_RUN]
    if not ran:
        return attempts[-1], None
    if len({(each.outcome, each.cause, verdict_of(each, expected)) for each in ran}) > 1:
        return next(each for each in ran if verdict_of(each, expected) != "expected"), "flaky"
    return ran[0], verdict_of(ran[0], expected)


def behaviour(attempt: Attempt) -> Behaviour:
    """Equal for two attempts that did the same. A known cause is the same in any release's wording."""
    vague = attempt.cause in VAGUE_CAUSES
    return (
        attempt.outcome,
        attempt.cause,
        normalise_message(attempt.message or "") if vague else attempt.op or "",
    )


def exit_code(run: Run, *, fail_on_skip: bool = False) -> int:
    outcomes = {cell.outcome for cell in run.cells}
    if run.finished is None or run.faults or "broken" in outcomes or outcomes <= {"skipped"}:
        return BROKEN
    if any(cell.surprise for cell in run.cells) or (fail_on_skip and "skipped" in outcomes):
        return SURPRISE
    return OK
