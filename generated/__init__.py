"""The catalogue's fitters. Never edit them: run python scripts/regenerate.py."""
