"""Users' databases: connecting, describing tables and converting values."""
