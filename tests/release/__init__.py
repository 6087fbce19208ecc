"""What earlier releases wrote. Users have stored such values, so the data files here never change.

Release 0.1.0 wrote ``fingerprints.json``, ``report.json`` and the pickles, from `specimens`.
Release 0.2.0 wrote ``snapshots.zip`` and ``digests.json``, from `series`, and the other two zips
from `unrecorded`.
"""
