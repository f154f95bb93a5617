"""Lays a paper out as a Word document."""

from __future__ import annotations

import io
from collections import Counter

import docx
from docx.document import Document
from docx.shared import Inches, Pt

from bayeskit.formatting import Table
from bayeskit.reporting.document import Captioned, Code, Heading, Paper, Picture, printable
from bayeskit.reporting.figures import canvas

_MARGIN, _TEXT_WIDTH = 1.0, 6.5  # inches, across a Letter page
_TALLEST = 7.8  # inches of a figure, which leaves room on its page for the caption


def word(paper: Paper) -> bytes:
    document, numbers = docx.Document(), Counter[str]()
    document.core_properties.author = document.core_properties.comments = ""
    document.sections[0].left_margin = document.sections[0].right_margin = Inches(_MARGIN)
    document.styles["Normal"].font.name = "Times New Roman"
    document.add_heading(printable(paper.title), 1)

    def caption(kind: str, text: str) -> None:
        numbers[kind] += 1
        added = document.add_paragraph(printable(f"{kind} {numbers[kind]}. {text}"), "Caption")
        added.paragraph_format.keep_with_next = kind == "Table"
        added.paragraph_format.space_before = Pt(12 if kind == "Table" else 0)

    for block in paper.blocks:
        match block:
            case Heading():
                document.add_heading(printable(block.text), 2)
            case Captioned():
                caption("Table", block.caption)
                _add_table(document, block.table)
            case Table():
                _add_table(document, block)
            case Picture():
                image = io.BytesIO(canvas.image(block.draw(), "png"))
                picture = document.add_picture(image, width=Inches(_TEXT_WIDTH))
                shrink = min(Inches(_TALLEST) / picture.height, 1)
                picture.width, picture.height = (
                    round(picture.width * shrink),
                    round(picture.height * shrink),
                )
                document.paragraphs[-1].paragraph_format.keep_with_next = True
                caption("Figure", block.caption)
            case Code():
                lines = "\n".join(map(printable, block.text.splitlines()))
                document.add_paragraph().add_run(lines).font.name = "Courier New"
            case str():
                document.add_paragraph(printable(block))
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _add_table(document: Document, table: Table) -> None:
    laid_out = document.add_table(0, len(table.header), "Light List")
    laid_out.autofit = False
    for column, share in zip(laid_out.columns, table.shares, strict=True):
        column.width = Inches(_TEXT_WIDTH * share)
    for row in (table.header, *table.rows):
        for cell, text in zip(laid_out.add_row().cells, row, strict=True):
            cell.paragraphs[0].paragraph_format.keep_together = True
            cell.paragraphs[0].add_run(printable(text)).font.size = Pt(9)
    document.add_paragraph()
