"""Text and tables for pdflatex."""

import re
import unicodedata
from collections.abc import Sequence

from worldforge_host.reports.text import visible

PACKAGES = r"This needs \usepackage{booktabs}. With graphicx too, it shrinks to fit the line."
_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "±": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
}
# LaTeX's default fonts have these accents, and these Greek capitals.
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")
_GREEK = re.compile(
    r"GREEK (?:SMALL LETTER (?!OMICRON|FINAL)(\w+)"
    r"|CAPITAL LETTER (GAMMA|DELTA|THETA|LAMDA|XI|PI|SIGMA|PHI|PSI|OMEGA))"
)


def escaped(text: str) -> str:
    """A character that pdflatex cannot set is written as its code point."""
    plain = re.sub("-(?=-)", "-\0", visible(" ".join(text.split())))  # `--` would become a dash.
    return "".join(map(_character, plain)).replace("\0", "{}")


def number(text: str, *, is_bold: bool) -> str:
    typeset = escaped(text.replace("-", "\N{MINUS SIGN}"))
    return rf"{{\boldmath\textbf{{{typeset}}}}}" if is_bold else typeset


def tabular(header: Sequence[str], rows: Sequence[Sequence[str]], keys: int) -> list[str]:
    """The cells are LaTeX already. The first `keys` columns are set to the left."""
    first, *others = (" & ".join(row) + r" \\" for row in (header, *rows))
    return [
        r"\noindent{\providecommand{\resizebox}[3]{#3}%",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{('l' * keys).ljust(len(header), 'r')}}}",
        *(r"\toprule", first, r"\midrule", *others, r"\bottomrule"),
        r"\end{tabular}}}",
    ]


def floating(body: Sequence[str], caption: str) -> list[str]:
    title = rf"\caption{{{escaped(caption)}}}"
    return [r"\begin{table}", r"\centering", title, r"\smallskip", *body, r"\end{table}"]


def comment(line: str) -> str:
    return f"% {' '.join(visible(line).split())}"


def _character(character: str) -> str:
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    is_accented = character < "\u0180" and _ACCENTED.fullmatch(
        unicodedata.normalize("NFD", character)
    )
    if is_accented or character in "ßøØæÆœŒłŁ°·\N{MULTIPLICATION SIGN}\N{MICRO SIGN}":
        return character
    if greek := _GREEK.fullmatch(unicodedata.name(character, "")):
        name = greek[1].lower() if greek[1] else greek[2].title()
        return f"$\\{name.replace('amda', 'ambda')}$"
    if character in "₀₁₂₃₄₅₆₇₈₉":
        return f"$_{unicodedata.digit(character)}$"
    return f"{{[}}U+{ord(character):04X}{{]}}"
