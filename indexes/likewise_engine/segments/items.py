"""An item names a form in any of an index's segments: the form's number above the segment's."""

LEVEL_BITS = 2
LEVEL_MASK = (1 << LEVEL_BITS) - 1
