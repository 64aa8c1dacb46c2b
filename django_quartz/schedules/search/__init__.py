"""The searches behind `Timeline`. Every instant in here is an integer: see `instants`."""
