"""The options that `run` and `eval` share, and the detectors and device that they describe."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

import torchsal

if TYPE_CHECKING:
    import torch

Command = TypeVar("Command", bound=Callable[..., Any])

_WORDS = {"true": True, "false": False, "none": None}


def single(*names: str, default: Any = None, **settings: Any) -> Callable[[Command], Command]:
    """An option with one value. Click would take the last of several, and drop the rest unsaid."""

    def only_value(context: click.Context, option: click.Parameter, values: tuple[Any]) -> Any:
        if any(value != values[0] for value in values):
            raise click.BadParameter("it was given more than once, and takes one value")
        return values[0] if values else None

    defaults = () if default is None else (default,)
    return click.option(*names, multiple=True, default=defaults, callback=only_value, **settings)


_OPTIONS = (
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="[METHOD.]KEY=VALUE",
        help="A detector's setting, such as num_components=11. May be repeated.",
    ),
    single(
        "--blur",
        type=click.FloatRange(0, 1),
        default=0.0,
        metavar="SIGMA",
        help="Blur the maps; SIGMA is a share of the longer side, such as 0.04.",
    ),
    click.option("--center-prior", is_flag=True, help="Multiply the maps by a centred Gaussian."),
    single("--device", help="cpu, cuda, cuda:1, ...  [default: a GPU if there is one]"),
    single(
        "--batch-size",
        type=click.IntRange(min=1),
        help="Images computed at once.  [default: by device]",
    ),
    single(
        "--workers",
        type=click.IntRange(min=0),
        help="Threads that share the work.  [default: one a core, up to 16]",
    ),
)


def detector_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `assignments`, `blur`, `center_prior`, `device`, `batch_size` and `workers`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def parse_methods(lists: Sequence[str]) -> list[str]:
    """The names in each `-m A,B`."""
    return [name.strip() for listed in lists for name in listed.split(",") if name.strip()]


def parse_settings(
    methods: Sequence[str] | Mapping[str, str], assignments: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Each method's keyword arguments, from `--set`. The methods may have labels.

    A setting for a label beats one for its method, which beats one for all.
    """
    rows = methods if isinstance(methods, Mapping) else {method: method for method in methods}
    settings: dict[str, dict[str, Any]] = {name: {} for name in ("", *rows, *rows.values())}
    for assignment in assignments:
        # A label may itself hold "." or "=".
        named = [name for name in settings if name and assignment.startswith(f"{name}.")]
        owner = max(named, key=len, default="")
        key, equals, value = assignment[len(owner) + bool(owner) :].partition("=")
        if not equals or not key:
            raise click.UsageError(f"--set takes [METHOD.]KEY=VALUE, got {assignment!r}")
        if "." in key:
            other = assignment.partition("=")[0].rpartition(".")[0]
            raise click.UsageError(f"--set {assignment}: {other!r} is not among the methods in -m")
        parsed = _parse_value(value)
        if settings[owner].setdefault(key, parsed) != parsed:
            target = assignment.removesuffix(f"={value}")
            raise click.UsageError(f"--set {target} was given more than once, and takes one value")
    return {
        label: settings[""] | ({} if method in rows else settings[method]) | settings[label]
        for label, method in rows.items()
    }


def _parse_value(text: str) -> Any:
    """A Python literal such as `11` or `30,20,10`; anything else is a string."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)


def build_detector(
    method: str, settings: dict[str, Any], blur: float, center_prior: bool
) -> torch.nn.Sequential:
    """The named detector, followed by the blur and the centre prior if they are asked for."""
    import torch

    from torchsal.detectors.identity import keywords
    from torchsal.detectors.registry import find

    if ":" in method and "" not in sys.path:
        sys.path.append("")  # A file in the working folder is found, as under `python -m`.
    try:
        known = keywords(find(method))
        if unknown := [key for key in settings if known is not None and key not in known]:
            choices = ", ".join(known or ["none"])
            raise click.UsageError(f"{method} has no setting {unknown[0]!r}; choose from {choices}")
        detector = torchsal.create(method, **settings)
        return torch.nn.Sequential(detector, *postprocessing(blur, center_prior)).eval()
    except (TypeError, ValueError, ImportError, OSError) as error:
        raise click.UsageError(f"{method}: {error}" if settings else str(error)) from error


def postprocessing(blur: float, center_prior: bool) -> list[torch.nn.Module]:
    """The modules for `--blur` and `--center-prior`, in order."""
    stages: list[torch.nn.Module] = [torchsal.Blur(blur)] if blur else []
    return [*stages, torchsal.CenterPrior()] if center_prior else stages


def choose_device(requested: str | None) -> torch.device:
    """This rank's device for `--device`, once it has shown that it works."""
    import torch

    from torchsal.distributed import local_device

    try:
        device = local_device(requested)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise click.UsageError(
            f"cannot use the device {requested or 'cuda'!r}: {reason}"
        ) from error
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device
