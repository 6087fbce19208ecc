"""Array arithmetic for every library. Only `comparator` may be imported before NumPy is needed."""
