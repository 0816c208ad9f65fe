"""A page of headings, text, tables and figures, as Markdown or LaTeX. All text is escaped here, and only here."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd

SIGNATURE = "Made by matfun report"  # a file without it is the user's own


class Bold(str):
    """A cell that is set in bold."""


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Table:
    name: str  # of its LaTeX fragment
    cells: pd.DataFrame  # of text. Its index is shown if it has names, as a pivot's does.


@dataclass(frozen=True)
class Image:
    stem: str  # the relative path, less its suffix
    caption: str


type Block = Heading | Table | Image | str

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
    "±": r"$\pm$",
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
_LONG_TEXT = 24  # a column with a longer cell may be wrapped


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


def _escaped(table: Table, escape: Callable[[str], str]) -> pd.DataFrame:
    """With a pivot's row labels as its first columns."""
    cells = table.cells.astype(object).fillna("")
    if cells.index.names[0]:
        cells = cells.set_axis(_as_text(cells.columns), axis="columns").reset_index(col_level=-1)
    cells = cells.astype(object).map(escape)
    return cells.rename(columns=escape).rename_axis(columns=[None] * cells.columns.nlevels)


def _as_text(index: pd.Index) -> pd.Index:
    return pd.MultiIndex.from_tuples(list(index)) if index.nlevels > 1 else pd.Index(list(index))


def _markdown_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_markdown(text)}"
        case Table():
            cells = _escaped(block, _markdown)
            headers = [" ".join(filter(None, name)) if isinstance(name, tuple) else name for name in cells]
            return cells.to_markdown(index=False, headers=headers, tablefmt="github", disable_numparse=True)
        case Image(stem, caption):
            return f"![Plot]({stem}.png)\n\n{_markdown(caption)}"
    return _markdown(block)


def _wrapping_columns(table: Table) -> str:
    """The columns of long text share what the others leave of the line."""
    cells = _escaped(table, str)
    headers = cells.columns.get_level_values(-1)
    widths = [max(map(len, [header, *cells.iloc[:, place]])) + 2 for place, header in enumerate(headers)]
    long = [width for width in widths if width > _LONG_TEXT]
    room = max(_LINE_CHARACTERS - sum(widths) + sum(long), _LONG_TEXT * len(long))
    if sum(long) <= 0.85 * room:  # letters are wider than digits
        return "l" * len(widths)
    scale = room / sum(long) / _LINE_CHARACTERS
    wrapped = r">{{\raggedright\arraybackslash}}p{{{:.2f}\linewidth}}"
    return "".join(wrapped.format(scale * width) if width in long else "l" for width in widths)


def _tabular(table: Table, columns: str, environment: str | None = None) -> str:
    style = _escaped(table, _latex).style.hide()
    return style.to_latex(hrules=True, column_format=columns, multicol_align="c", environment=environment)


def fragment(table: Table) -> str:
    """A bare tabular, for \\input. It needs the booktabs package."""
    labels = table.cells.index.nlevels if table.cells.index.names[0] else 0
    columns = "l" * labels + ("r" if labels else "l") * table.cells.shape[1]
    return f"% {SIGNATURE}.\n{_tabular(table, columns)}"


def _latex_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return rf"\{'sub' * (level - 1)}section*{{{_latex(text)}}}"
        case Table():
            table = _tabular(block, _wrapping_columns(block), "longtable")
            return rf"{{\footnotesize\setlength{{\LTleft}}{{0pt}}{table}}}"
        case Image(stem, caption):
            size = r"width=\linewidth,height=0.45\textheight,keepaspectratio"
            return rf"\includegraphics[{size}]{{{stem}.pdf}}\\*" + f"\n{_latex(caption)}"
    return _latex(block)


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown_block, blocks)) + "\n"


def latex(blocks: Iterable[Block]) -> str:
    return "\n\n".join([_PREAMBLE, *map(_latex_block, blocks), r"\end{document}"]) + "\n"
