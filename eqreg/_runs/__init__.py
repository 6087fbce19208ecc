"""Tools for runs: where two part, and a journal to find that in. They use public names only."""
