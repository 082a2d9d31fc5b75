import datetime
import io
import zipfile

import docx
import pptx
import pytest
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfgen.canvas import Canvas

from kappadex.projections.extract.office import UNPACKED_BYTES
from kappadex.schema.errors import BadDocument
from kappadex.schema.media_types import DOCX, PDF, PPTX, XLSX
from tests.extract.files import outline, pages, picture, repacked, saved


def pdf(**options):
    registerFont(UnicodeCIDFont("STSong-Light"))
    canvas = Canvas(io.BytesIO(), **options)
    canvas.setTitle("手册")
    for number, lines in enumerate([["Cover", "1 Setup", "Plug it in."], [], ["请先阅读。"]]):
        canvas.setFont("STSong-Light" if number else "Helvetica", 12)
        for row, line in enumerate(lines):
            canvas.drawString(72, 700 - 20 * row, line)
        canvas.bookmarkPage(str(number))
        canvas.showPage()
    canvas.addOutlineEntry("Setup", "0")
    canvas.addOutlineEntry("须知", "2", level=1)
    return canvas.getpdfdata()


def word():
    document = docx.Document()
    document.add_heading("手册", 0)
    document.add_heading("Setup", 1)
    document.add_paragraph("Plug\tit in.").paragraph_format.tab_stops.add_tab_stop(100)
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("电压", "220"), strict=True):
        cell.text = text
    document.styles.add_style("Ours", 1).base_style = document.styles["Heading 2"]
    last = document.add_paragraph("Care", style="Ours")
    tracked = "<w:del><w:r><w:delText>Old</w:delText></w:r></w:del><w:ins><w:r><w:t>New</w:t></w:r></w:ins>"
    last._p.addnext(
        parse_xml(f"<w:sdt {nsdecls('w')}><w:sdtContent><w:p>{tracked}</w:p></w:sdtContent></w:sdt>")
    )
    return saved(document)


def slides():
    deck = pptx.Presentation()
    first = deck.slides.add_slide(deck.slide_layouts[1])
    first.shapes.title.text = "计划"
    first.placeholders[1].text = "One\nTwo"
    first.notes_slide.notes_text_frame.text = "Say hello"
    second = deck.slides.add_slide(deck.slide_layouts[6])
    second.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    table = second.shapes.add_table(1, 2, 0, 0, 9, 9).table
    table.cell(0, 0).text, table.cell(0, 1).text = "a", "b"
    return saved(deck)


def workbook(fill=None):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "default_date_format": "d/m/yy"}) as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("库存")
        if fill:
            fill(sheet)
        else:
            sheet.write("B2", "Stock")
            sheet.write_row("B4", ["品名", "n", "price", "day"])
            sheet.write_row("B5", ["茶", 3, 0.1 + 0.2, datetime.date(2024, 1, 2)])
    return file.getvalue()


def test_pdf(extract):
    extracted = extract(pdf(), PDF)
    assert pages(extracted) == ["Cover\n\n1 Setup\n\nPlug it in.", "", "须知\n\n请先阅读。"]
    assert (extracted.title, outline(extracted)) == ("手册", [(1, "1 Setup"), (2, "须知")])


def test_docx(extract):
    extracted = extract(word(), DOCX)
    assert extracted.text.split("\n\n") == ["手册", "Setup", "Plug\tit in.", "电压 | 220", "Care", "New"]
    assert (extracted.title, outline(extracted)) == ("手册", [(0, "手册"), (1, "Setup"), (2, "Care")])


def test_pptx(extract):
    extracted = extract(slides(), PPTX)
    assert pages(extracted) == ["计划\n\nOne\n\nTwo\n\nSay hello", "Grouped\n\na | b"]
    assert extracted.title == "计划"
    assert [(heading.start, heading.title) for heading in extracted.headings] == [
        (0, "计划"),
        (extracted.pages[1], ""),
    ]


def test_xlsx(extract):
    extracted = extract(workbook(), XLSX)
    row = "品名: 茶 | n: 3 | price: 0.3 | day: 2024-01-02"
    assert extracted.text.split("\n\n") == ["库存", "Stock", "品名 | n | price | day", row]
    assert outline(extracted) == [(1, "库存")]


@pytest.mark.parametrize(("make", "media_type"), [(pdf, PDF), (word, DOCX), (slides, PPTX), (workbook, XLSX)])
def test_corrupt_files_are_refused(extract, make, media_type):
    for content in (make()[:600], b"", b"plain text", word() if media_type != DOCX else slides()):
        with pytest.raises(BadDocument, match="corrupt"):
            extract(content, media_type)


def test_encrypted_files_are_refused(extract):
    # The signature and the stream name of the container that Office wraps around an encrypted file.
    wrapped = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504) + "EncryptedPackage".encode("utf-16-le")
    for content, media_type in (
        (pdf(encrypt="password"), PDF),
        (wrapped, DOCX),
        (wrapped, PPTX),
        (wrapped, XLSX),
    ):
        with pytest.raises(BadDocument, match="encrypted"):
            extract(content, media_type)


def test_image_only_files_are_refused_and_blank_ones_are_not(extract):
    document, deck = docx.Document(), pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    assert extract(saved(document), DOCX).text == extract(saved(deck), PPTX).text == ""
    document.add_picture(picture())
    slide.shapes.add_picture(picture(), 0, 0)
    book = workbook(lambda sheet: sheet.insert_image("A1", "a.png", {"image_data": picture()}))
    files = {PDF: picture("PDF").getvalue(), DOCX: saved(document), PPTX: saved(deck), XLSX: book}
    for media_type, content in files.items():
        with pytest.raises(BadDocument, match="image-only"):
            extract(content, media_type)


def test_an_archive_bomb_is_refused(extract):
    file = io.BytesIO(word())
    with (
        zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a", "w") as part,
    ):
        for _ in range(256):
            part.write(bytes(UNPACKED_BYTES // 256))
    for media_type in DOCX, PPTX, XLSX:
        with pytest.raises(BadDocument, match="limit of 256 MiB"):
            extract(file.getvalue(), media_type)


def test_an_xml_entity_reads_no_file(extract, tmp_path):
    (tmp_path / "other").write_text("confidential")
    doctype = f'?><!DOCTYPE d [<!ENTITY e SYSTEM "{(tmp_path / "other").as_uri()}">]>'.encode()
    content = repacked(
        word(), "word/document.xml", lambda xml: xml.replace(b"?>", doctype, 1).replace(b"Setup", b"Setup&e;")
    )
    assert extract(content, DOCX).text == extract(word(), DOCX).text
