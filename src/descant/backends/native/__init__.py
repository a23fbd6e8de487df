"""The native path: Descant writes the prompt, an engine continues it, and Descant parses that."""
