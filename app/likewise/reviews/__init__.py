"""The doubtful rows that wait for a person, and what is learnt from the answers."""
