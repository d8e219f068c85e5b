"""What is the same in every workbook that is written: all but the rows of its one sheet (ECMA-376, part 1)."""

NUMBER_FORMATS = (
    "General",
    "0",
    "yyyy-mm-dd",
    *(clock + fraction for clock in ("yyyy-mm-dd hh:mm:ss", "hh:mm:ss", "[h]:mm:ss") for fraction in ("", ".000")),
)
"""A cell's style is the position of its format."""
SHEET = "xl/worksheets/sheet1.xml"
SHEET_END = b"</sheetData></worksheet>"

_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN, _LINKS = f"{_SCHEMAS}/spreadsheetml/2006/main", f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_OWN_FORMATS = dict(enumerate(NUMBER_FORMATS[2:], 164))
"""The first two are built in, as 0 and 1."""


def sheet_start(last_cell: str) -> bytes:
    """The header stays in view. Columns are wider than by default, where a date shows as ####."""
    return (
        f'{_XML}<worksheet xmlns="{_MAIN}"><dimension ref="A1:{last_cell}"/>'
        '<sheetViews><sheetView tabSelected="1" workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/><selection pane="bottomLeft"/>'
        '</sheetView></sheetViews><sheetFormatPr defaultRowHeight="15"/>'
        '<cols><col min="1" max="16384" width="18.7109375" customWidth="1"/></cols><sheetData>'
    ).encode()


def _links(**targets: str) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_LINKS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets.items(), 1)
    )
    return f'{_XML}<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'


def _styles() -> str:
    formats = "".join(f'<numFmt numFmtId="{number}" formatCode="{code}"/>' for number, code in _OWN_FORMATS.items())
    plain = 'fontId="0" fillId="0" borderId="0"'
    styles = "".join(f'<xf numFmtId="{at}" {plain} xfId="0" applyNumberFormat="1"/>' for at in (0, 1, *_OWN_FORMATS))
    return (
        f'{_XML}<styleSheet xmlns="{_MAIN}"><numFmts count="{len(_OWN_FORMATS)}">{formats}</numFmts>'
        '<fonts count="1"><font><sz val="11"/><name val="Calibri"/><family val="2"/></font></fonts>'
        '<fills count="2"><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        f'<cellStyleXfs count="1"><xf numFmtId="0" {plain}/></cellStyleXfs>'
        f'<cellXfs count="{len(NUMBER_FORMATS)}">{styles}</cellXfs>'
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
    )


OTHER_PARTS = {
    "[Content_Types].xml": (
        f'{_XML}<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_TYPE}.sheet.main+xml"/>'
        f'<Override PartName="/{SHEET}" ContentType="{_TYPE}.worksheet+xml"/>'
        f'<Override PartName="/xl/styles.xml" ContentType="{_TYPE}.styles+xml"/></Types>'
    ),
    "_rels/.rels": _links(officeDocument="xl/workbook.xml"),
    "xl/workbook.xml": (
        f'{_XML}<workbook xmlns="{_MAIN}" xmlns:r="{_LINKS}"><bookViews><workbookView/></bookViews>'
        '<sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>'
    ),
    "xl/_rels/workbook.xml.rels": _links(worksheet="worksheets/sheet1.xml", styles="styles.xml"),
    "xl/styles.xml": _styles(),
}
