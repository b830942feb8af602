"""The result of a fit, and likelihood inference from it."""
