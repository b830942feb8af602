"""The `symlik` command. Its modules import NumPy and the rest only once a command runs, so that help is instant."""


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    from symlik.cli.app import app

    app(prog_name="symlik")
