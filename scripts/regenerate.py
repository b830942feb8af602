"""Write generated/ and docs/catalogue.md from the declarations in symlik/catalogue.

python scripts/regenerate.py                 everything
python scripts/regenerate.py gamma weibull   some families
python scripts/regenerate.py --check         print what is stale, and fail if anything is
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import sympy

from symlik.catalogue import declarations, groups
from symlik.declare.links import default_link
from symlik.derive.declaration import Declaration
from symlik.derive.text import to_text
from symlik.emit import files
from symlik.emit.render import rendered
from symlik.emit.sources import family_source
from symlik.errors import unknown
from symlik.loader import variant_name

ROOT = Path(__file__).resolve().parent.parent
COMMAND = "python scripts/regenerate.py"
# Links that are used so often that nobody should wait for their derivation.
OTHER_LINKS = {"bernoulli": ("probit", "cloglog"), "binomial": ("probit", "cloglog")}


def modules_of(name: str) -> dict[Path, str]:
    """A family's module, and those for its other links."""
    declaration = declarations()[name]
    first = next(iter(declaration.parameters)).name
    variants = {
        variant_name(name, link): replace(declaration, links={first: link}) for link in OTHER_LINKS.get(name, ())
    }
    return {
        ROOT / "generated" / f"{module}.py": family_source(
            to_text(each), f"`{name}` in symlik/catalogue", f"{COMMAND} {name}"
        )
        for module, each in ({name: declaration} | variants).items()
    }


def entry(declaration: Declaration) -> dict[str, Any]:
    """What the catalogue's page says of a family."""
    arguments = [(declaration.y, "response", declaration.response, "")]
    arguments += [(name, "parameter", domain, default_link(domain)) for name, domain in declaration.parameters.items()]
    arguments += [(name, "known", domain, "") for name, domain in declaration.known.items()]
    names = {each: r"\lambda" for each in declaration.parameters if each.name == "lam"}
    names |= {
        each: rf"\mathrm{{{each}}}"
        for each in declaration.parameters
        if sympy.latex(each) == each.name[:9] and len(each.name) > 3
    }
    return vars(declaration) | {"arguments": arguments, "density": sympy.latex(declaration.density, symbol_names=names)}


def overviews() -> dict[Path, str]:
    """The files that list every family."""
    entries = {heading: [entry(each) for each in group] for heading, group in groups().items()}
    return {
        ROOT / "generated" / "__init__.py": rendered("index.py.jinja", names=sorted(declarations())),
        ROOT / "docs" / "catalogue.md": rendered("catalogue.md.jinja", groups=entries, count=len(declarations())),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a family of the catalogue")
    parser.add_argument("--check", action="store_true", help="write nothing")
    args = parser.parse_args()
    for name in args.names:
        if name not in declarations():
            parser.error(str(unknown("family", name, declarations())))

    wanted = overviews()
    with ProcessPoolExecutor() as pool:
        for modules in pool.map(modules_of, args.names or declarations()):
            wanted |= modules
    orphans = [] if args.names else sorted(set((ROOT / "generated").glob("*.py")) - set(wanted))

    if args.check:
        difference = files.difference(wanted) + "".join(f"{path} has no declaration.\n" for path in orphans)
        print(f"{difference}\nStale. To mend it: {' '.join([COMMAND, *args.names])}" if difference else "Up to date.")
        return int(bool(difference))
    for path in files.write(wanted):
        print(f"Wrote {path.relative_to(ROOT)}")
    for path in filter(files.is_generated, orphans):
        path.unlink()
        print(f"Removed {path.relative_to(ROOT)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
