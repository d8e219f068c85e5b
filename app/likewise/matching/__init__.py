"""The core under every interface. It knows nothing of SQL or HTTP."""
