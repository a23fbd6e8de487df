"""The upstream path: another Chat Completions server answers, and Descant repairs that."""
