"""The one way to read a value, live or stored. The walk, the folds and the tools all use it."""
