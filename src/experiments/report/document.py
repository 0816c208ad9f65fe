"""A page of headings, text, tables and figures, as Markdown or LaTeX. All text is escaped here, and only here."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tabulate import tabulate


class Bold(str):
    """A cell that is set in bold."""


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Table:
    headers: list[str]
    blocks: list[list[list[str]]]  # groups of lines; LaTeX leaves a gap between groups
    wrapped: Sequence[str] = ()  # the headers of the columns that hold long text


@dataclass(frozen=True)
class Image:
    stem: str  # the relative path, less its suffix
    caption: str


Block = Heading | Table | Image | str

# An underscore inside a word and a bracket that starts no link are plain text already.
_MARKDOWN = re.compile(r"[\\`*|#<&$~]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")
_ENTITIES = {"<": "&lt;", "&": "&amp;", "$": "&#36;", "~": "&#126;"}
_LATEX = {
    **{char: f"\\{char}" for char in "%&#${}"},
    **{char: f"{{{char}}}" for char in "[]*-"},
    **{char: rf"{char}\allowbreak{{}}" for char in "=/;"},
    "_": r"\_\allowbreak{}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "×": r"$\times$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "–": "--",
}
_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,margin=15mm]{geometry}
\usepackage{array,booktabs,graphicx,longtable}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\setlength{\tabcolsep}{3pt}
\raggedright
\begin{document}"""
_LINE_CHARACTERS = 118  # of a table, in that page's footnote size


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(lambda match: _ENTITIES.get(match[0], f"\\{match[0]}"), _one_line(text))
    return f"**{escaped}**" if isinstance(text, Bold) else escaped


def _latex_character(char: str) -> str:
    """pdflatex stops at a character that its fonts lack, so those are written as their code points."""
    known = char.isascii() or (char <= "ÿ" and unicodedata.normalize("NFD", char)[0].isascii())
    return _LATEX.get(char) or (char if known else f"(U+{ord(char):04X})")


def _latex(text: str) -> str:
    escaped = "".join(map(_latex_character, _one_line(text)))
    return rf"\textbf{{{escaped}}}" if isinstance(text, Bold) else escaped


def _markdown_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_markdown(text)}"
        case Table(headers, blocks):
            lines = [list(map(_markdown, line)) for lines in blocks for line in lines]
            return tabulate(lines, list(map(_markdown, headers)), "github", disable_numparse=True)
        case Image(stem, caption):
            return f"![Plot]({stem}.png)\n\n{_markdown(caption)}"
    return _markdown(block)


def _latex_columns(table: Table) -> str:
    """The long text columns share what the others leave of the line."""
    lines = [table.headers, *(line for lines in table.blocks for line in lines)]
    widths = {index: max(map(len, column)) + 2 for index, column in enumerate(zip(*lines, strict=True))}
    long = {index: width for index, width in widths.items() if table.headers[index] in table.wrapped}
    room = max(_LINE_CHARACTERS - sum(widths.values()) + sum(long.values()), 12 * len(long))
    if sum(long.values()) <= 0.85 * room:  # letters are wider than digits
        return "l" * len(widths)
    scale = room / sum(long.values()) / _LINE_CHARACTERS
    return "".join(
        rf">{{\raggedright\arraybackslash}}p{{{scale * long[index]:.2f}\linewidth}}" if index in long else "l"
        for index in widths
    )


def _latex_lines(lines: Iterable[list[str]]) -> str:
    return "\n".join(" & ".join(map(_latex, line)) + r" \\" for line in lines)


def _latex_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return rf"\{'sub' * (level - 1)}section*{{{_latex(text)}}}"
        case Table(headers, blocks):
            start = rf"{{\footnotesize\begin{{longtable}}[l]{{{_latex_columns(block)}}}"
            body = "\n\\addlinespace\n".join(map(_latex_lines, blocks))
            head = [r"\toprule", _latex_lines([headers]), r"\midrule\endhead"]
            return "\n".join([start, *head, body, r"\bottomrule", r"\end{longtable}}"])
        case Image(stem, caption):
            size = r"width=\linewidth,height=0.45\textheight,keepaspectratio"
            return rf"\includegraphics[{size}]{{{stem}.pdf}}\\*" + f"\n{_latex(caption)}"
    return _latex(block)


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown_block, blocks)) + "\n"


def latex(blocks: Iterable[Block]) -> str:
    return "\n\n".join([_PREAMBLE, *map(_latex_block, blocks), r"\end{document}"]) + "\n"
