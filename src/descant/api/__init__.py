"""Wire formats: a request in, an answer out. One folder for each API."""
