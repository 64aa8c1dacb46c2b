"""Optional parts. Each is used by naming it in the settings or the URLs."""
