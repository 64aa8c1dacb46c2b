"""Runs with `process=True`. `attempt` is the node's side, `child` the other, `keeper` between them."""
