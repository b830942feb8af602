"""`python -m symlik`: the same as the `symlik` command."""

from symlik.cli import main

if __name__ == "__main__":
    main()
