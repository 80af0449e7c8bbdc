"""Tables for pdfLaTeX, which need only the booktabs and graphicx packages."""

import re
import unicodedata
from collections.abc import Sequence

from avrcore_lab.report.table import Cell, Table

SIGNS = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    # After \\ or a rule, these would be read as an argument.
    **{sign: "{" + sign + "}" for sign in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    '"': "''",
    "±": r"$\pm$",
    "×": r"$\times$",
    "→": r"$\rightarrow$",
    "†": r"$^\dagger$",
    "–": "--",
    "—": "---",
    "’": "'",
}
SIGNS |= {
    letter: "$\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda") + "$"
    for letter in "αβγδεζηθικλμνξπρστφχψω"
}


def _character(character: str) -> str:
    if character in SIGNS:
        return SIGNS[character]
    if character.isspace():
        return " "
    # pdfLaTeX stops at a character that its fonts lack, so any other is given by its number.
    if character in "ßøØæÆłŁ" or " " <= character <= "~" or _is_accented_latin(character):
        return character
    return f"{{[}}U+{ord(character):04X}{{]}}"


def _is_accented_latin(character: str) -> bool:
    decomposed = unicodedata.normalize("NFD", character)
    return (
        ord(character) < 0x180
        and decomposed[0].isascii()
        and len(decomposed) == 2
        and decomposed[1] != "\u0328"
    )


def escape(text: str) -> str:
    pieces = re.split("(?<=-)(?=-)", unicodedata.normalize("NFC", text))  # -- would become a dash
    return "{}".join("".join(map(_character, piece)) for piece in pieces)


def _line(*cells: Cell) -> str:
    texts = (rf"\textbf{{{escape(cell.text)}}}" if cell.best else escape(cell.text) for cell in cells)
    return " & ".join(texts) + r" \\"


def _tables(tables: Sequence[Table]) -> list[str]:
    """Each is labelled after its title, so that a reference survives a change in the others."""
    stems = ["-".join(re.findall("[a-z0-9]+", table.title.lower())) or "table" for table in tables]
    earlier = [stems[:place].count(stem) for place, stem in enumerate(stems)]
    labels = (
        f"tab:{stem}:{count + 1}" if count else f"tab:{stem}"
        for stem, count in zip(stems, earlier, strict=True)
    )
    return list(map(_table, tables, labels, strict=True))


def _table(table: Table, label: str) -> str:
    body = []
    for section in table.sections():
        body += [r"\midrule", *(_line(Cell(row.label), *row.cells) for row in section)]
    caption = " ".join([f"{table.title.rstrip('.')}.", *table.notes])
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{escape(caption)}}}",
        rf"\label{{{label}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        r"\toprule",
        _line(*map(Cell, table.headings)),
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def as_latex(tables: Sequence[Table]) -> str:
    return "% Needs \\usepackage{booktabs,graphicx}\n" + "\n".join(_tables(tables))


def document(tables: Sequence[Table], figures: Sequence[tuple[str, str]]) -> str:
    """A whole document, with figures given as a file and a caption."""
    # LaTeX holds back only so many floats.
    floats = _tables(tables) + [
        "\\begin{figure}[htbp]\n\\centering\n"
        f"\\includegraphics[width=\\linewidth,height=0.8\\textheight,keepaspectratio]{{{file}}}\n"
        f"\\caption{{{escape(caption)}}}\n\\end{{figure}}\n"
        for file, caption in figures
    ]
    pages = "\\clearpage\n".join("\n".join(floats[start : start + 12]) for start in range(0, len(floats), 12))
    preamble = "\\documentclass{article}\n\\usepackage{booktabs,graphicx}\n"
    return f"{preamble}\\begin{{document}}\n{pages}\\end{{document}}\n"
