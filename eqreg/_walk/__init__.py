"""The walk over two values, with its judges and its observers."""
