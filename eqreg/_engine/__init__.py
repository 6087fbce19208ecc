"""One call: its registry, its checked options, and its walks or its fold."""
