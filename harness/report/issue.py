"""A cell as Markdown, under the two headings of Paddle's bug template."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from harness.analysis.findings import SINGLE_CARD, Grid, Row
from harness.model.result import CellResult, Run
from harness.report import wording
from harness.report.logs import Excerpt, LogReader
from harness.report.text import fenced, markdown, one_line, shorten
from harness.report.words import Lang, Words

DESCRIBE = "### bug描述 Describe the Bug"
SUPPLEMENT = "### 其他补充信息 Additional Supplementary Information"


def issue_text(run: Run, cell: CellResult, folder: Path, lang: Lang = "en") -> str:
    return compose(Grid(run), cell, LogReader(folder, budget=2**20), Words(lang))


def compose(grid: Grid, cell: CellResult, reader: LogReader, w: Words) -> str:
    blocks = [
        DESCRIBE,
        *_description(grid, cell, w),
        *_commands(cell, w),
        *_error(cell, reader, w),
        SUPPLEMENT,
        *_releases(grid, cell, w),
        f"**{w('cell.environment')}**",
        "\n".join(f"- {name}: {markdown(value)}" for name, value in environment(grid, cell, w)),
    ]
    return "\n\n".join(blocks) + "\n"


def environment(grid: Grid, cell: CellResult, w: Words) -> list[tuple[str, str]]:
    info, run = grid.releases[cell.release], grid.run
    facts = info.facts
    lines = [
        ("Paddle", f"{cell.release} ({info.recipe.package})"),
        (w("env.build"), "" if info.build == "cpu" else info.build),
        (w("env.commit"), facts.commit if facts else ""),
        ("Python", facts.python if facts else ""),
        ("NumPy", facts.packages.get("numpy", "") if facts else ""),
        ("cuDNN", str(facts.cudnn) if facts and facts.cudnn and cell.device == "gpu" else ""),
        (w("env.extras"), ", ".join(f"{name} {version}" for name, version in cell.extras.items())),
        (w("env.cards"), f"{wording.cards(cell, w)} ({cell.shape})"),
        (w("env.hardware"), cell.hardware or run.machine.hardware(cell.device)),
        (
            w("env.driver"),
            ", ".join(sorted({c.driver for c in run.machine.cards if c.device == cell.device})),
        ),
        (w("env.system"), run.machine.system),
        (w("env.runtime"), f"{cell.runtime} {info.image}".strip()),
        (w("env.size"), run.size),
    ]
    return [(name, value) for name, value in lines if value]


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = [[markdown(text) for text in line] for line in (header, *lines)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(header), *rows[1:]))


def _description(grid: Grid, cell: CellResult, w: Words) -> list[str]:
    case = grid.cases[cell.case]
    name, cards = f"{cell.case}/{cell.variant}", wording.cards(cell, w)
    lines = [
        w("issue.opening", release=cell.release, cards=cards, name=name, result=wording.result(cell, w)),
        w("issue.variant", about=about) if (about := grid.variant(cell).about) else "",
        *(w("issue.note", note=note) for note in wording.notes(grid, cell, w)),
    ]
    link = [w("issue.upstream", url=quote(case.upstream, safe=":/?#=&%+~"))] if case.upstream else []
    return [markdown(line) for line in lines if line] + link


def _commands(cell: CellResult, w: Words) -> list[str]:
    blocks = []
    if cell.command:
        blocks += [w("issue.command"), fenced(shlex.join(cell.command), "shell")]
    if cell.reproduce:
        blocks += [w("issue.reproduce"), fenced(cell.reproduce, "shell")]
    return blocks


def _error(cell: CellResult, reader: LogReader, w: Words) -> list[str]:
    failure = next((one for one in (cell, *cell.attempts) if one.outcome != "pass"), None)
    if failure is None:
        return []
    blocks = []
    if failure.message:
        lead = w("issue.message") if failure.rank is None else w("issue.rank_message", rank=failure.rank)
        blocks += [lead, fenced(shorten(failure.message, 2000))]
    checks = [f"{check.name}: {one_line(check.detail)}" for check in cell.checks if not check.ok]
    if checks:
        blocks += [w("issue.checks"), fenced("\n".join(list(dict.fromkeys(checks))[:10]))]
    for rank in [rank for rank in failure.ranks if rank.stack][:4]:
        blocks += [w("issue.stack", rank=rank.rank), fenced(shorten(rank.stack, 2000))]
    return blocks + [block for log in reader.excerpts(failure, limit=1) for block in _log(log, w)]


def _log(log: Excerpt, w: Words) -> list[str]:
    return [w("issue.log", name=markdown(log.name)), fenced(log.text)] if log.text else []


def _releases(grid: Grid, cell: CellResult, w: Words) -> list[str]:
    """This row beside its single-card row and the remedies, on every release of the run."""
    row = Row.of(cell)
    single = grid.single_card(row) or Row(cell.case, SINGLE_CARD, 1, 1)
    rows = [one for one in dict.fromkeys([row, single, *grid.remedies(row)]) if one in grid.rows]

    def text(one: Row, release: str) -> str:
        other = grid.rows[one].get(release)
        return wording.result(other, w) if other else w("cell.not_run")

    header = [w("env.release"), *(f"{one.variant} ({one.shape})" for one in rows)]
    lines = ([release, *(text(one, release) for one in rows)] for release in grid.releases)
    blocks = [f"**{w('issue.releases')}**", table(header, lines), w("gaps.other_releases")]
    if cell.cards > 1:
        alone = grid.rows.get(single, {}).get(cell.release)
        if alone and alone.ran:
            blocks.append(markdown(w("issue.single", name=alone.variant, result=wording.result(alone, w))))
        else:
            blocks.append(w("issue.no_single"))
    return blocks
