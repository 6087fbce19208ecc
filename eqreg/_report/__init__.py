"""The result of a comparison, as an object, as text and as JSON."""
