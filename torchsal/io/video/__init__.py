"""Video files, through PyAV: `read` gives upright frames, `pixels` converts, `write` encodes."""
