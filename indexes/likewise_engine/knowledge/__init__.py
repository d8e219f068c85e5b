"""What is known of words before any table is seen."""
