"""Compiled building blocks that know no statistics."""
