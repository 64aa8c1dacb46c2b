"""Opens and resolves alerts from what the database shows, and keeps their news until it is delivered."""
