"""Results as files: tables, figures and web pages. `files.py` puts them together."""
