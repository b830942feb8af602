"""The built-in declarations, grouped by support."""
