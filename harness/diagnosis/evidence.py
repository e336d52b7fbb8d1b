"""Matches a log's errors and other lines with the causes, and says how much each match is worth."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache

from harness.diagnosis.causes import UNKNOWN, Causes
from harness.diagnosis.layout import Line
from harness.diagnosis.patterns import Pattern, squash
from harness.diagnosis.tracebacks import WARNING, Error, Parsed, Stack

MAX_MESSAGE = 1500
STEPS_TO_SURVIVE = 3

_STEP = re.compile(r"(?i)(?:loss|cost|ips|acc)\w{0,30}['\"]?\s{0,3}[:= ]\s{0,3}\[?-?\d")
_NAN = re.compile(r"(?i)\b(?:nan|inf)\b")
_SETTINGS = re.compile(r"\s*(?:env \{|\| +[A-Za-z_]+ +\S+ +\||export \w+=|#|>>> )")
_LOGGED_ERROR = re.compile(r"(?:^|[\s\[])(?:ERROR|FATAL|CRITICAL)[\]: ]")
_SUCCESS = re.compile(r"(?i)Exit code 0\b|Pod completed|training (?:is )?(?:finished|compl)")
_LOG_HEADER = re.compile(r"^\s*(?:[IWEF]\d{4} [\d:. ]+|(?:INFO|WARNING|ERROR) [\d:, -]+)\S+:\d+\] ")


class Weight(IntEnum):
    """Among findings of one weight, the earliest is the root."""

    LOGGED = 1  # a line at level ERROR
    CONSEQUENCE = 2  # of a failure in another process
    ECHO = 3  # of a failure in this one, such as "Blocking queue is killed"
    SURVIVED = 4  # an error after which training went on
    HINT = 5
    UNTRACED = 6  # an error of no known cause, with no traceback
    SYMPTOM = 7  # a crash that an earlier error may have provoked, or a traceback of no known cause
    CAUSE = 8


@dataclass(frozen=True)
class Finding:
    at: int
    cause: str
    weight: Weight
    message: str
    text: str  # the message with all that belongs to it
    rank: int | None = None
    stack: Stack | None = None
    raised: bool = False  # an exception, not just a line


Rule = tuple[Pattern, str, Weight]


def findings(lines: Sequence[Line], parsed: Parsed, causes: Causes) -> list[Finding]:
    rules = _rules(causes, squash("".join(line.text for line in lines)))
    steps = [at for at, line in parsed.others if _STEP.search(line.text) and not _NAN.search(line.text)]
    ended_well = max((at for at, line in parsed.others if _SUCCESS.search(line.text)), default=-1)
    found = sorted([*_from_errors(parsed, rules), *_from_lines(parsed, rules)], key=lambda f: f.at)
    last_nan = [f.at for f in found if f.cause == "nan-loss" and f.weight == Weight.HINT]
    kept = []
    for finding in found:
        steps_after = len(steps) - bisect_right(steps, finding.at)
        if finding.weight == Weight.LOGGED and (steps_after or ended_well > finding.at):
            continue
        if finding.cause == UNKNOWN and ended_well > finding.at:
            continue
        if steps_after >= STEPS_TO_SURVIVE:
            if finding.at in last_nan[:2] and len(last_nan) <= 2:
                continue  # mixed precision skips a step that overflows
            if finding.cause == UNKNOWN and finding.stack is None:
                continue
            if finding.weight > Weight.HINT:
                finding = replace(finding, weight=Weight.SURVIVED)
        kept.append(finding)
    return kept


def _rules(causes: Causes, log: bytes) -> list[Rule]:
    """The patterns that this log could match, in the order in which they are tried.

    Consequences come before symptoms: "NCCL error: remote process exited" is not NCCL's fault.
    """
    words = log.translate(None, b"0123456789")
    rules = [(p, c.id, Weight.CAUSE) for c in causes for p in c.match]
    rules += [
        (p, c.id, Weight.ECHO if c.id == UNKNOWN else Weight.CONSEQUENCE)
        for c in causes
        for p in c.consequences
    ]
    rules += [(p, c.id, Weight.SYMPTOM) for c in causes for p in c.symptoms]
    rules += [(p, c.id, Weight.HINT) for c in causes for p in c.hints]
    return sorted((r for r in rules if r[0].anchor in words), key=lambda r: r[0] not in causes.custom)


def _first(rules: Sequence[Rule], text: str, context: str = "") -> Rule | None:
    squashed = squash(text)
    return next((rule for rule in rules if rule[0].found(text + context, squashed)), None)


def _from_errors(parsed: Parsed, rules: Sequence[Rule]) -> Iterator[Finding]:
    strong = [rule for rule in rules if rule[2] != Weight.HINT]
    masked = False
    before: Finding | None = None
    for error in parsed.errors:
        if error.caught:
            continue
        text = " ".join([error.head, *error.body])[: 4 * MAX_MESSAGE].strip()
        stack = error.stack
        context = f"\nraised in {stack.path}: {stack.source[:300]}" if stack else ""
        rule = _first(strong, text, context) or _first(rules, error.head[:MAX_MESSAGE])
        if rule:
            cause, weight = rule[1], max(rule[2], Weight.SYMPTOM) if rule[2] == Weight.HINT else rule[2]
        elif not error.body and re.fullmatch(r"(?:\w*Error: )?(?:In user code:)?|\w+:", error.head):
            cause, weight = UNKNOWN, Weight.ECHO  # a wrapper, whose message is the next traceback
        else:
            traced = stack or re.match(r"\S+ \([A-Z]\w+\)", error.head) or ":" not in error.head[:40]
            cause, weight = UNKNOWN, Weight.SYMPTOM if traced else Weight.UNTRACED
        masked = bool(stack and stack.chained and before and (masked or _is_root(before)))
        weight = min(weight, Weight.ECHO) if masked else weight
        message = _message(error, rule, context)
        yield (before := Finding(error.at, cause, weight, message, text, error.rank, stack, raised=True))


def _is_root(finding: Finding) -> bool:
    """Whether errors raised while handling this one are mere consequences. Some only steer the code."""
    steering = re.match(r"KeyError|AttributeError|StopIteration|ImportError|ModuleNotFound", finding.message)
    return finding.weight >= Weight.SYMPTOM and not steering


def _message(error: Error, rule: Rule | None, context: str) -> str:
    """The error's first line, and as many more as it takes to say what is wrong."""
    message = error.head
    for line in error.body:
        unfinished = not message or message.endswith(":") or re.fullmatch(r"\S+ \(\w+\)", message)
        if not unfinished and (rule is None or _first([rule], message, context)):
            break
        message = f"{message} {line}"
    return shorten(message)


def shorten(message: str) -> str:
    message = " ".join(message.split())
    return message if len(message) <= MAX_MESSAGE else message[: MAX_MESSAGE - 3] + "..."


def _from_lines(parsed: Parsed, rules: Sequence[Rule]) -> Iterator[Finding]:
    hints = [rule for rule in rules if rule[2] == Weight.HINT]
    explained = {error.at + n for error in parsed.errors if error.caught for n in range(len(error.body) + 1)}
    in_errors = {line for error in parsed.errors if not error.caught for line in error.body}

    @cache
    def match(text: str) -> tuple[str, Weight] | None:
        if _SETTINGS.match(text):
            return None
        warning = WARNING.search(text[:300])
        if rule := _first(hints if warning else rules, text):
            return rule[1:]
        if warning and (rule := _first(rules, text)) and "NCCL WARN" in text and rule[2] == Weight.CAUSE:
            return rule[1], Weight.HINT
        return (UNKNOWN, Weight.LOGGED) if not warning and _LOGGED_ERROR.search(text[:120]) else None

    for at, line in parsed.others:
        if at not in explained and (matched := match(line.text)):
            if matched[1] > Weight.HINT and line.text.strip() in in_errors:
                continue  # judged with its error
            message = shorten(_LOG_HEADER.sub("", line.text))
            yield Finding(at, *matched, message, line.text[: 4 * MAX_MESSAGE], line.rank)
