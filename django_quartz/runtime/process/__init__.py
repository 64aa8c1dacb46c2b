"""Runs with `process=True`. `attempt` is the node's side, `child` the other, and `line` what passes."""
