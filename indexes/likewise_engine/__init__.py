"""The matching engine: tables in, arrays out. It knows nothing of HTTP or SQL."""
