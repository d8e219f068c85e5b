"""The cells of which calamine's value is not the whole story.

It gives no number formats, in which a code's leading zeros are, nor the text of a formula that was never calculated,
and it rounds long integers. A quick search of the bytes spares most workbooks a second reading.
"""

import io
import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import IO
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

Place = tuple[int, int]
"""Row and column, from 0."""
Details = dict[Place, str | int]

OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_NO_RESULT = rb"f>\s*(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v></|</(?:\w+:)?c>)"
_LONG_INTEGER = rb"v>-?\d{16}"
_CODE = re.compile(r"\d[\d -]*\d")


def details(data: bytes, title: str) -> Details:
    if data.startswith(OLD_EXCEL):
        return dict(_of_xls(data, title))
    with ZipFile(io.BytesIO(data)) as archive:
        return dict((_of_ods if "content.xml" in archive.namelist() else _of_xlsx)(archive, title))


@lru_cache(256)
def _code_mask(number_format: str) -> str | None:
    """A format such as 00000 or 000-00-0000 makes a number a code, whose zeros the person typed and sees."""
    mask = re.sub(r'[\\"]|;@$|^\[\$-\w+\]', "", number_format)
    return mask.replace("0", "{}") if re.fullmatch(r"0[0 -]*0", mask) else None


def _as_code(number: float, mask: str | None) -> str | None:
    """The code that a sheet shows, if that is more than the number's digits."""
    if not mask or number < 0 or not number.is_integer():
        return None
    digits = str(int(number)).zfill(mask.count("{"))
    extra = len(digits) - mask.count("{") + 1
    shown = mask.format(digits[:extra], *digits[extra:])
    return None if shown == str(int(number)) else shown


def _name(qualified: str) -> str:
    """Without the namespace, which differs between Excel's Strict and Transitional formats."""
    return qualified.rpartition("}")[2]


def _attributes(element: Element) -> dict[str, str]:
    return {_name(name): value for name, value in element.attrib.items()}


def _elements(part: IO[bytes], *names: str) -> Iterator[Element]:
    for _, element in iterparse(part):
        if _name(element.tag) in names:
            yield element
            element.clear()


def _has(part: IO[bytes], *patterns: bytes) -> bool:
    end = b""
    while piece := part.read(1 << 20):
        if any(re.search(pattern, end + piece) for pattern in patterns):
            return True
        end = piece[-200:]
    return False


def _of_xlsx(archive: ZipFile, title: str) -> Iterator[tuple[Place, str | int]]:
    names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}

    def part(path: str) -> IO[bytes]:
        return archive.open(names[path.lower()])

    def related(path: str) -> dict[str, str]:
        """The parts that one refers to, by their ids and by their types."""
        folder, name = posixpath.split(path)
        found = {}
        for link in map(_attributes, _elements(part(posixpath.join(folder, "_rels", name + ".rels")), "Relationship")):
            target = posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/")
            found[link["Id"]] = found[posixpath.basename(link["Type"])] = target
        return found

    book = related("")["officeDocument"] if "_rels/.rels" in names else "xl/workbook.xml"
    if book.endswith(".bin"):
        raise ValueError("the number formats of xlsb are not read, so codes would lose their zeros")
    links = related(book)
    ids = {sheet["name"]: sheet["id"] for sheet in map(_attributes, _elements(part(book), "sheet"))}
    masks = _masks(part(links["styles"])) if links.get("styles", "").lower() in names else {}
    if masks or _has(part(links[ids[title]]), _NO_RESULT, _LONG_INTEGER):
        for place, cell in _cells(part(links[ids[title]])):
            inner = {_name(child.tag): child.text or "" for child in cell}
            if not (value := inner.get("v", "").strip()):
                if inner.get("f"):
                    yield place, "=" + inner["f"]
            elif code := _as_code(float(value), masks.get(cell.get("s", "0"))):
                yield place, code
            elif len(value) > 15 and value.lstrip("-").isdigit():
                yield place, int(value)


def _masks(styles: IO[bytes]) -> dict[str, str]:
    """For each style that makes a number a code, by its position."""
    formats: dict[str | None, str] = {}
    for group in _elements(styles, "numFmts", "cellXfs"):
        if _name(group.tag) == "numFmts":
            formats = {each.get("numFmtId"): each.get("formatCode", "") for each in group}
        else:
            masks = (_code_mask(formats.get(style.get("numFmtId"), "")) for style in group)
            return {str(at): mask for at, mask in enumerate(masks) if mask}
    return {}


def _cells(sheet: IO[bytes]) -> Iterator[tuple[Place, Element]]:
    """Those that hold a number or nothing. A row or a cell that does not state its place follows the one before."""
    line = -1
    for row in _elements(sheet, "row"):
        line, column = int(row.get("r") or line + 2) - 1, -1
        for cell in row:
            letters = cell.get("r", "").rstrip("0123456789")
            column = _column(letters) if letters else column + 1
            if cell.get("t", "n") == "n":
                yield (line, column), cell


@lru_cache(4096)
def _column(letters: str) -> int:
    return sum((int(letter, 36) - 9) * 26**at for at, letter in enumerate(reversed(letters))) - 1


def _of_xls(data: bytes, title: str) -> Iterator[tuple[Place, str]]:
    import xlrd

    book = xlrd.open_workbook(file_contents=data, formatting_info=True, on_demand=True, logfile=io.StringIO())
    masks = [_code_mask(book.format_map[style.format_key].format_str or "") for style in book.xf_list]
    if any(masks):
        for line, row in enumerate(book.sheet_by_name(title).get_rows()):
            for column, cell in enumerate(row):
                if cell.ctype == xlrd.XL_CELL_NUMBER and (code := _as_code(float(cell.value), masks[cell.xf_index])):
                    yield (line, column), code


def _of_ods(archive: ZipFile, title: str) -> Iterator[tuple[Place, str]]:
    """A cell holds the text that it shows beside its value."""
    if not _has(archive.open("content.xml"), rb">0\d", rb">\d+-\d+[\d-]*<"):
        return
    found: list[tuple[Place, str]] = []
    line = 0
    for element in _elements(archive.open("content.xml"), "table-row", "table"):
        if _name(element.tag) == "table":
            if _attributes(element).get("name") == title:
                yield from found
            found, line = [], 0
            continue
        lines, column = int(_attributes(element).get("number-rows-repeated", 1)), 0
        for cell in element:
            about, shown = _attributes(cell), "".join(cell.itertext()).strip()
            columns = int(about.get("number-columns-repeated", 1))
            # Spaces alone may part the thousands of an amount.
            is_code = about.get("value-type") == "float" and _CODE.fullmatch(shown) and re.match(r"0|.*-", shown)
            if is_code and float(re.sub("[ -]", "", shown)) == float(about["value"]):
                found += [((line + down, column + right), shown) for down in range(lines) for right in range(columns)]
            column += columns
        line += lines
