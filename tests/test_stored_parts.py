from decimal import Decimal

import pytest

from likewise.tables.stored_parts import decode_parts, encode_parts
from likewise_engine.tables.table import Table


@pytest.mark.parametrize(("size", "width"), [(0, 100), (1, 2000), (70, 70), (69, 70), (3, 2)])
def test_a_stored_table_of_any_shape_comes_back(size, width):
    values = ["Zoë", None, "", 7, Decimal("1.50"), [True], "kind"]
    names = ["cells", *(f'"{at}\0' for at in range(1, width))]
    rows = [{name: values[(line + at) % 7] for at, name in enumerate(names)} for line in range(size + 1)]
    table = Table.from_rows([dict.fromkeys(names, "deleted"), *rows], names).slice(1, size + 1)
    parts = list(encode_parts(table))
    back = decode_parts(parts)
    assert (back.names, back.to_rows()) == (table.names, table.to_rows())
    assert b"deleted" not in parts[0]
