"""Array arithmetic for every library.

A `Scan` of two arrays gives a `Tally`, by a comparator's backend or else by `reference`. Importing
`comparator`, `scan`, `tolerance` or `dtypes` does not import NumPy; importing the others may.
"""
