"""A clean start for every run: what one does to its connections lasts until it ends, and no longer."""
