"""The stored index: distinct rows as words, and the postings that lead to them."""
