"""The scheduler's transactions: claim, finish, membership, sync and prune."""
