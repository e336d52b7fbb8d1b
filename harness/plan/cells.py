"""Which cells a request means, and why some of them cannot run here."""

import re
from collections.abc import Sequence

from harness.errors import InputError, did_you_mean
from harness.model.base import Device
from harness.model.case import MAX_CARDS, Case, Variant
from harness.model.cell import Cell, Shape
from harness.model.release import Release
from harness.model.request import Request

MAX_CELLS = 20_000
TIMEOUTS = {"small": 120.0, "full": 1800.0}
ONE = Shape(1, 1)


def parse_shapes(text: str) -> list[Shape]:
    """`1,2,N2C4`."""
    shapes = set()
    for word in filter(None, (each.strip() for each in re.split("[,，]", text))):
        found = re.fullmatch(r"(?:N([1-9]\d{0,3})C)?([1-9]\d{0,3})", word, re.I | re.ASCII)
        if not found or int(found[2]) > MAX_CARDS:
            problem = f"--cards: '{word}' is not a count from 1 to {MAX_CARDS}"
            raise InputError(problem, "Write counts such as 1,2, or N2C4 for four cards on two machines.")
        shape = Shape(int(found[1] or 1), int(found[2]))
        if shape.cards % shape.nodes:
            raise InputError(f"--cards: {word} does not divide evenly", "C counts the cards of all machines.")
        shapes.add(shape)
    return sorted(shapes)


def default_shapes(device: Device, cards: int | None) -> list[Shape]:
    """N1C2 is always planned, so that a machine with one card shows what it leaves out."""
    most = 2 if device == "cpu" or cards is None else max(2, cards)
    return [Shape(1, count) for count in (1, 2, 4, 8) if count <= most]


def shapes_for(variant: Variant, shapes: Sequence[Shape]) -> list[Shape]:
    match variant.cards:
        case "one":
            return [ONE]
        case "several":
            return [shape for shape in shapes if shape.cards > 1]
        case "any":
            return list(shapes)
    return [shape for shape in shapes if shape.cards in variant.cards]


def plan_cells(
    request: Request, cases: Sequence[Case], releases: Sequence[Release], device: Device, cards: int | None
) -> list[Cell]:
    """`cards` is how many this machine has, or None where a cluster hands them out."""
    asked = parse_shapes(request.cards)
    rows = []
    for case in cases:
        for name, variant in case.manifest.variants.items():
            usual = [ONE] if case.plain else default_shapes(device, cards)
            own = sorted({Shape(1, n) for n in variant.cards}) if isinstance(variant.cards, tuple) else usual
            rows += [(case, name, variant, shape) for shape in shapes_for(variant, asked or own)]
    if len(rows) * len(releases) > MAX_CELLS:
        problem = f"That is {len(rows) * len(releases)} cells, and a run holds {MAX_CELLS}"
        raise InputError(problem, "Split it by case or by release.")
    cells = [
        Cell(
            case=case,
            variant_name=name,
            release=release,
            device=device,
            shape=shape,
            size=request.size,
            timeout=request.timeout or _timeout(variant, request),
            skip=release.unfit or _why_not(variant, release, device, shape, cards),
        )
        for case, name, variant, shape in rows
        for release in releases
    ]
    if not cells:
        raise InputError(f"No variant runs on --cards {request.cards}", "Try --cards 1,2.")
    return _select(cells, request)


def _timeout(variant: Variant, request: Request) -> float:
    own = variant.timeout or TIMEOUTS["small"]
    return own if request.size == "small" else max(own, TIMEOUTS["full"])


def _why_not(variant: Variant, release: Release, device: Device, shape: Shape, cards: int | None) -> str:
    launcher, name = release.launcher, device.upper()
    if device not in launcher.flags:
        return f"The launcher of Paddle {release.name} does not know the {name}. Use a newer release."
    if device == "cpu" and shape.cards > 1 and not launcher.cpu_collectives:
        return f"Paddle {release.name} has no CPU collectives (gloo). It runs this on {shape.cards} GPUs."
    if shape.nodes > 1 and cards is not None:
        return f"{shape} needs {shape.nodes} machines. Use --executor slurm."
    if shape.nodes > 1 and not variant.launcher:
        return "A script that runs without the launcher cannot span machines. Use one machine."
    if shape.nodes > 1 and device not in launcher.several_machines:
        return f"Paddle {release.name} cannot span machines on the {name}. Use GPUs or one machine."
    if device != "cpu" and cards is not None and shape.cards > cards:
        return (
            f"It needs {shape.cards} {name}s, and has {cards} here. Use a machine with more, or --device cpu."
        )
    return ""


def _select(cells: list[Cell], request: Request) -> list[Cell]:
    only = set(request.only)
    chosen = [
        cell
        for cell in cells
        if (not only or cell.id in only)
        and (not request.select or any(text.lower() in cell.id.lower() for text in request.select))
    ]
    if not chosen:
        words = [word for cell in cells for word in (cell.case.name, cell.variant_name, cell.id)]
        text = (request.select or request.only)[0]
        raise InputError(f"No cell's id holds '{text}'", did_you_mean(text, words))
    return chosen
