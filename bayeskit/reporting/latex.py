"""Lays a paper out as LaTeX, which pdfLaTeX, XeLaTeX and LuaLaTeX can each compile."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator

from pylatexenc.latexencode import unicode_to_latex

from bayeskit.formatting import Table
from bayeskit.reporting.document import Captioned, Code, Heading, Paper, Picture, printable
from bayeskit.reporting.figures import canvas

FIGURE_FILE = re.compile(r"figure-[0-9a-f]{12}\.pdf")
_SPECIAL = {
    **{sign: f"\\{sign}" for sign in "#$%&{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*-`'"},  # each could join what comes before or after
    "_": r"\_\allowbreak{}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
}
_PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage{array,booktabs,graphicx,iftex}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\setlength{\emergencystretch}{3em}
\ifPDFTeX
\usepackage[T1]{fontenc}
\usepackage{mathptmx}"""


def latex(paper: Paper, folder: str) -> tuple[str, dict[str, bytes]]:
    """Return the source, and the figures that it expects in ``folder``, named by their hashes."""
    files: dict[str, bytes] = {}
    lines = [rf"\section*{{{escaped(paper.title)}}}"]
    for block in paper.blocks:
        match block:
            case Heading():
                lines += [r"\clearpage"] * bool(files and block.text == "References")
                lines.append(rf"\subsection*{{{escaped(block.text)}}}")
            case Captioned():
                caption = rf"\caption{{{escaped(block.caption)}}}\smallskip"
                lines.append(_floated("table", caption, *_tabular(block.table)))
            case Table():
                lines.append("\n".join(["{", *_tabular(block), "}"]))
            case Picture():
                pdf = canvas.image(block.draw(), "pdf")
                files[name := f"figure-{hashlib.sha256(pdf).hexdigest()[:12]}.pdf"] = pdf
                size = r"width=\linewidth,height=0.7\textheight,keepaspectratio"
                graphic = rf"\includegraphics[{size}]{{{folder}/{name}}}"
                lines.append(_floated("figure", graphic, rf"\caption{{{escaped(block.caption)}}}"))
            case Code():
                code = (escaped(line).replace(" ", "~") + "~" for line in block.text.splitlines())
                lines.append("{\\ttfamily\\small " + "\\\\\n".join(code) + "}")
            case str():
                lines.append(escaped(block))
    body = "\n\n".join(lines)
    preamble = [_PREAMBLE, *_stand_ins(body), r"\fi", r"\begin{document}"]
    return "\n".join([*preamble, body, r"\end{document}", ""]), files


def escaped(text: str) -> str:
    """Return text that LaTeX prints as it is. Greek letters and signs are set as maths."""

    def character(sign: str) -> str:
        if sign.isascii():
            return _SPECIAL.get(sign, sign)
        command = unicode_to_latex(sign, unknown_char_warning=False)
        return command if command in _PLAIN_MATHS else sign

    return re.sub(r"(?<=\w)\{([-'])\}(?=\w)", r"\1", "".join(map(character, printable(text))))


# Those that need no package.
_PLAIN_MATHS = {unicode_to_latex(sign) for sign in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ≤≥≈≠∞√"}


def _stand_ins(body: str) -> Iterator[str]:
    """Yield a visible code for each character that pdfLaTeX's fonts may lack."""
    if foreign := sorted({sign for sign in body if not sign.isascii()}):
        yield "% pdfLaTeX prints a character that it lacks as its code. XeLaTeX can use any font."
    for sign in foreign:
        code = f"{ord(sign):04X}"
        declaration = rf"\DeclareUnicodeCharacter{{{code}}}{{{{[U+{code}]}}}}"
        known = rf"\ifcsname u8:\detokenize{{{sign}}}\endcsname"
        yield (
            rf"{known}\else{declaration}\fi"
            if ord(sign) < 0x180 or 0x2010 < ord(sign) < 0x20B0
            else declaration
        )


def _floated(kind: str, *lines: str) -> str:
    return "\n".join([rf"\begin{{{kind}}}[!htbp]", r"\centering", *lines, rf"\end{{{kind}}}"])


def _tabular(table: Table) -> Iterator[str]:
    widths = (rf"\dimexpr {share:.3f}\linewidth-2\tabcolsep\relax" for share in table.shares)
    columns = "".join(rf">{{\raggedright\arraybackslash}}p{{{width}}}" for width in widths)
    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (table.header, *table.rows))
    yield from (r"\footnotesize", rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header)
    yield from (r"\midrule", *rows, r"\bottomrule", r"\end{tabular}")
