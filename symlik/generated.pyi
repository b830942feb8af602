# generated/ stands at the top of the repository, where mypy does not look for it. A module acts as a Family.
from symlik.families import Family

def __getattr__(name: str) -> Family: ...
