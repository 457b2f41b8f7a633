"""Users' names as plain text in Markdown and LaTeX, whatever characters they hold."""

import re
import textwrap
import unicodedata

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


def code_point(character: str) -> str:
    """What stands for a character that cannot be shown, so that names stay distinct."""
    return f"[U+{ord(character):04X}]"


def printable(name: str) -> str:
    """On one line, and without control characters or the undecodable bytes of a file's name."""
    composed = unicodedata.normalize("NFC", " ".join(str(name).split()))
    return "".join(x if x.isprintable() else code_point(x) for x in composed)


def wrapped(name: str, width: int) -> list[str]:
    """A name's printable lines."""
    return textwrap.wrap(printable(name), width) or [""]


def markdown(name: str) -> str:
    """For a table's cell. An underscore within a word means nothing, and stays as it is."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(name))


def latex(name: str) -> str:
    # The braces break ligatures, such as the dash of two hyphens.
    runs = re.split(r"(?<=([-',]))(?=\1)", printable(name))[::2]
    return "{}".join("".join(map(_latex_character, run)) for run in runs)


def _latex_character(character: str) -> str:
    if character.isascii() or character in _LATEX:
        return _LATEX.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, marks = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and marks in _ACCENTS:
        return f"\\{_ACCENTS[marks]}{{{letter}}}"
    return latex(code_point(character))
