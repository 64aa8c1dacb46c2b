"""The threads of a node. Whatever touches the database is in `store`."""
