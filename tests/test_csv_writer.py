"""Delimited lines against the same lines from plain strings."""

import random

import numpy as np
import pyarrow as pa
import pytest

from likewise.formats.csv_writer import write_csv
from likewise.tables.frame import STRING, Frame, Series


def plain(cell, special):
    cell = "'" + cell if cell.startswith("=") else cell
    return '"' + cell.replace('"', '""') + '"' if set(cell) & set(special) else cell


@pytest.mark.parametrize(("delimiter", "special"), [(",", '",\n;'), ("\t", '"\n'), ("|", '",\n;|')])
def test_lines_are_those_of_plain_strings(delimiter, special):
    draw = random.Random(delimiter)

    def cell():
        letters = draw.choice(["ab", 'aé=",;|', '"', "a\n"])
        return "".join(draw.choices(letters, k=draw.choice([0, 0, 1, 2, 31, 32, 33, 90]))).replace("\n=", "")

    for _ in range(60):
        names, height = tuple(f"{cell()}{at}" for at in range(draw.randint(1, 4))), draw.randint(2, 9)
        columns = []
        for _ in names:
            _, offsets, data = pa.array([cell() for _ in range(height)], STRING).buffers()
            # Its nulls cover bytes, and it starts within its buffers.
            valid = np.packbits([draw.random() < 0.8 for _ in range(height)], bitorder="little")
            columns.append(pa.Array.from_buffers(STRING, height, [pa.py_buffer(valid), offsets, data])[1:])
        rows = [names, *zip(*(column.to_pylist() for column in columns), strict=True)]
        expected = "".join(delimiter.join(plain(each or "", special) for each in row) + "\n" for row in rows)
        frame = Frame(names, list(map(Series.of, columns)), height - 1)
        assert b"".join(write_csv([frame], delimiter, raw=False)).decode() == expected
