"""From expressions to the source of a generated module."""
