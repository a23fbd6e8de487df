"""The code interpreter: a notebook in a sandbox."""
