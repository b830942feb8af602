"""The built-in declarations, grouped by support."""

from symlik.catalogue import bounded, counts, positive, real
from symlik.derive.declaration import Declaration

_GROUPS = {"On the real line": real, "Positive": positive, "On an interval": bounded, "Counts": counts}


def groups() -> dict[str, list[Declaration]]:
    """The declarations under the heading of their support."""
    return {
        heading: [value for value in vars(module).values() if isinstance(value, Declaration)]
        for heading, module in _GROUPS.items()
    }


def declarations() -> dict[str, Declaration]:
    """Every built-in declaration, by name."""
    return {declaration.name: declaration for group in groups().values() for declaration in group}
