"""Named indexes: building, changing and swapping them."""
