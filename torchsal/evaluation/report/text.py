"""Users' names as plain text in Markdown and LaTeX, whatever characters they hold."""

import re
import textwrap
import unicodedata
from collections.abc import Callable

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} pi rho "
    "varsigma sigma tau upsilon phi chi psi omega"
)
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_MATHS = {
    **{chr(0x3B1 + place): name for place, name in enumerate(_GREEK.split())},
    **dict(zip("ΓΔΘΛΞΠΣΥΦΨΩ", _CAPITALS.split(), strict=True)),
    **{"×": "times", "±": "pm", "·": "cdot", "≤": "leq", "≥": "geq", "≈": "approx", "∞": "infty"},
    **{"→": "to", "†": "dagger", "‡": "ddagger", "\N{MICRO SIGN}": "mu"},
}
# All of this works in pdfLaTeX's default font encoding, with no package.
_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # After the end of a row, these would be read as its arguments.
    **{character: f"{{{character}}}" for character in "[*"},
    **{character: f"$\\{name}$" for character, name in _MATHS.items()},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{'"': r"\texttt{\char34}", "`": r"\`{}", "−": "$-$", "–": "--{}", "—": "---{}"},
    **{"\N{LEFT SINGLE QUOTATION MARK}": "{`}", "\N{RIGHT SINGLE QUOTATION MARK}": "{'}"},
    **{"“": "{``}", "”": "{''}", "°": r"$^\circ$", "²": "$^2$", "³": "$^3$"},
    **{"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}"},
    **{"ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "\u0131": r"\i{}"},
}
_ACCENTS = {
    **{"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u"},
    **{"\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0327": "c"},
}


def printable(name: str, can_show: Callable[[str], object] = bool) -> str:
    """On one line, with its code point in place of a character that cannot be shown."""
    composed = unicodedata.normalize("NFC", " ".join(str(name).split()))
    return "".join(x if x.isprintable() and can_show(x) else f"[U+{ord(x):04X}]" for x in composed)


def wrapped(name: str, width: int, can_show: Callable[[str], object]) -> list[str]:
    """A name's `printable` lines."""
    return textwrap.wrap(printable(name, can_show), width) or [""]


def markdown(name: str) -> str:
    """For a table's cell. An underscore within a word means nothing, and stays as it is."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(name))


def latex(name: str) -> str:
    # The braces break ligatures, such as the dash of two hyphens.
    runs = re.split(r"(?<=([-',]))(?=\1)", printable(name, _in_latex))[::2]
    return "{}".join("".join(map(_in_latex, run)) for run in runs)


def latex_lines(name: str, width: int) -> list[str]:
    return [latex(line) for line in wrapped(name, width, _in_latex)]


def _in_latex(character: str) -> str:
    """Empty for one that pdfLaTeX would stop at."""
    if character.isascii() or character in _LATEX:
        return _LATEX.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, marks = parts[0], parts[1:]
    is_accented = letter.isascii() and letter.isalpha() and marks in _ACCENTS
    return f"\\{_ACCENTS[marks]}{{{letter}}}" if is_accented else ""
