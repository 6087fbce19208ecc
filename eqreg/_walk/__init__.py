"""The walk over two values, and its observers."""
