"""From a declaration to SymPy expressions: stable forms, derivatives, expectations and closed forms."""
