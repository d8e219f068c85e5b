"""Settings, logging and the set-up of a process."""
