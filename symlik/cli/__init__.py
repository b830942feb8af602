"""The `symlik` command."""
