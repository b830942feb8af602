"""The command gives what the library gives, and says in its own terms what is wrong."""

import doctest
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import symlik as sl
from symlik.cli.app import app
from symlik.loader import catalogue_names

PAGE = (Path(__file__).resolve().parent.parent / "docs" / "command-line.md").read_text("utf-8")
LINDLEY = """
import symlik as sl
from sympy import exp

@sl.family
def lindley(y: sl.NonNegative, theta: sl.Positive):
    return theta**2 / (1 + theta) * (1 + y) * exp(-theta * y)
"""


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def parsed(line, exit_code=0):
    result = run(f"{line} --json")
    assert result.exit_code == exit_code, result.stderr
    return json.loads(result.stdout, parse_constant=pytest.fail)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


@pytest.fixture(autouse=True)
def df(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    x = rng.uniform(0.1, 2, 60).round(3)
    frame = pd.DataFrame({"x": x, "y": rng.gamma(9, x / (0.5 + x)).round(4), "g": ["a", "b", "c"] * 20})
    frame = frame.assign(k=rng.binomial(8, x / 2.5), n=8, w=rng.integers(1, 4, 60), running=rng.random(60) < 0.3)
    frame = frame.assign(top=frame.y + 1, state=np.where(frame.running, "up", "down"), far=(x > 1).astype(int), zero=0)
    frame.to_csv("d.csv", index=False)
    return frame


CURVE = "--curve 'Vm*x/(K+x)' --start Vm=9 --start K=1"
CALLS = {
    "gamma y": {},
    "gamma 'y ~ log(x) + g' -p shape=x --start 'mu[Intercept]=1'": {"shape": "x"},
    "gamma 'y ~ x' --param shape=3 --freq-weights w": {"shape": 3, "freq_weights": "w"},
    "gamma y --offset 'log(x)' --offset 'shape=log(w)'": {"offset": {"mu": "log(x)", "shape": "log(w)"}},
    "gamma y --offset 'x == 1'": {"offset": "x == 1"},
    "normal 'y ~ x' --fixed sigma=w": {"sigma": sl.Fixed("w")},
    "binomial 'k ~ x' -p n=n --link probit": {"n": "n", "links": {"p": "probit"}},
    "binomial 'k ~ x' -p n=8 --link p=cloglog": {"n": 8, "links": {"p": "cloglog"}},
    "bernoulli 'state ~ x'": {},
    "weibull 'y ~ x' --censored running": {"censored": "running"},
    "weibull 'y ~ x' --event \"state == 'down'\"": {"censored": "running"},
    "weibull y --upper top --entry 0.1": {"upper": "top", "entry": 0.1},
    f"normal y {CURVE}": {"mu": sl.Curve("Vm*x/(K+x)", Vm=9, K=1)},
    f"normal y {CURVE} --vary Vm=g --positive K": {
        "mu": sl.Curve("Vm*x/(K+x)", Vm=sl.Coef(9, by="g"), K=sl.Coef(1, domain=sl.Positive))
    },
}


@pytest.mark.parametrize("line", CALLS)
def test_options_reach_the_library(line, df):
    found, expected = parsed(f"fit {line} d.csv"), sl.fit(*shlex.split(line)[:2], df, **CALLS[line])
    assert found["loglik"] == pytest.approx(expected.loglik, rel=1e-10)
    assert found["params"] == pytest.approx(expected.params.to_dict(), rel=1e-6)
    assert found["se"] == pytest.approx(expected.se.to_dict(), rel=1e-6)


def test_intervals(df):
    found = parsed("fit gamma y d.csv --profile --interval mu/shape --level 0.9")["intervals"]
    expected = sl.fit("gamma", "y", df).confint(["mu", "shape", "mu/shape"], 0.9)
    assert pd.DataFrame(found).T.to_numpy() == pytest.approx(expected.to_numpy())


def test_json_is_strict_at_a_boundary():
    found = parsed("fit poisson 'far ~ I(1 - far) + zero' d.csv")
    assert found["params"]["mu[I(1 - far)]"] == "-inf"
    assert found["params"]["mu[zero]"] is found["se"]["mu[I(1 - far)]"] is None
    assert (found["boundary"], found["aliased"]) == (["mu[I(1 - far)]"], ["mu[zero]"])


def test_groups_go_on_past_one_that_fails(df):
    df.loc[4, "y"], df.loc[0, "g"] = -1, None
    df.to_csv("d.csv", index=False)
    found = parsed("fit gamma y d.csv --by g --profile", exit_code=1)
    a, b, c = found["groups"]
    assert (found["ungrouped"], a["nobs"], b["loglik"], c["group"]) == (1, 19, None, {"g": "c"})
    assert "the group's row 2 has -1" in b["error"]
    assert c["params"] == pytest.approx(sl.fit("gamma", df.y[df.g == "c"]).params.to_dict())
    assert c["intervals"]["mu"]["lower"] < c["params"]["mu"]
    assert "1 of 3 groups" in run("fit gamma y d.csv --by g --profile").stderr
    assert parsed("fit gamma x d.csv --by g --by far")["groups"][1]["group"] == {"g": "a", "far": 1}


def test_compare(df):
    found = parsed("compare k d.csv -p n=n")
    expected = sl.compare("k", data=df, n="n")
    assert {row["family"]: row["aic"] for row in found} == pytest.approx(expected["aic"].to_dict())
    assert found[0]["params"]["p"] == pytest.approx(df.k.mean() / 8, rel=0.05)


def test_families():
    assert [row["family"] for row in parsed("families")] == catalogue_names()


MISTAKES = {
    "fit gama y d.csv": "Did you mean 'gamma'?",
    "fit gamma y absent.csv": "There is no file absent.csv",
    "fit gamma y .": "Is a directory",
    "fit gamma 'y ~ xx' d.csv": "Did you mean 'x'?",
    "fit gamma 'y ~ (x' d.csv": "Cannot read the formula",
    "fit gamma zero d.csv": "data row 1 has 0",
    "fit gamma y d.csv -p shap=x": "Did you mean 'shape'?",
    "fit gamma y d.csv -p shape": "NAME=VALUE",
    "fit gamma y d.csv -p shape=x --fixed shape=w": "twice",
    "fit gamma 'y ~ x' d.csv -p mu=g": "--param",
    "fit gamma y d.csv --start shape=two": "must be a number",
    "fit gamma y d.csv --link logg": "log",
    "fit gamma y d.csv --weights w": "--freq-weights",
    "fit gamma y d.csv --freq-weights g": "--freq-weights",
    "fit gamma y d.csv --censored running --event running": "either --censored or --event",
    "fit poisson 'k ~ x + offset(log(w))' d.csv": "--offset 'log(years)'",
    "fit weibull 'Surv(y, running) ~ x' d.csv": "--event 'status'",
    "fit bernoulli 'cbind(k, n) ~ x' d.csv": "--param n=trials",
    "fit binomial k d.csv": "--param n=COLUMN",
    f"fit gamma y d.csv {CURVE}": "--link mu=identity",
    "fit normal y d.csv --curve a*x": "--start",
    "fit normal y d.csv --curve 'a*x/(K+x)' --start a=1": "--start K=",
    "fit normal y d.csv --positive K": "--curve",
    "fit gamma y d.csv --level 95": "--level",
    "fit gamma y d.csv --plot figure.doc": ".png",
    "fit gamma y d.csv --plot absent/figure.png": "no folder",
    "fit gamma y d.csv --plot figure.png --by g": "--by",
    "fit gamma y d.csv --encoding klingon": "Unknown encoding",
    "fit gamma y d.csv --decimal , --thousands ,": "--thousands",
    "compare y d.csv -f gamma -f poisson": "do not compare",
    "derive absent.py:f": "There is no file absent.py",
    "generate d.csv --out fitters": "d.csv, line 1",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_one_line_in_the_commands_terms(line):
    result = run(line)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert MISTAKES[line] in result.stderr
    assert not re.search(r"\bsl\.|=\{|freq_weights", result.stderr)


def test_no_maximum_has_its_own_exit_code():
    result = run("fit bernoulli 'far ~ x' d.csv")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "separat" in result.stderr


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (LINDLEY.replace("import exp", "import log"), "line 5: The density of lindley"),
        (LINDLEY.replace("(1 + y) *", "2 * (1 + y) *"), "mine.py, line 5"),
        (LINDLEY + "1/0", "mine.py, line 8: ZeroDivisionError"),
        ("def f(:", "SyntaxError"),
        ("x = 1", "declares no family"),
        (LINDLEY.replace("lindley", "lindly"), "Did you mean 'lindly'?"),
    ],
)
def test_a_fault_in_a_file_of_declarations(source, cause):
    Path("mine.py").write_text(source)
    result = run("derive mine.py:lindley")
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_generated_family_fits_without_sympy(df):
    Path("mine.py").write_text(f"{LINDLEY}\nprint('noise')\nwaits = _private = lindley")
    expected = parsed("fit mine.py:lindley y d.csv")["loglik"]
    assert run("generate mine.py --out shop/fitters").exit_code == 0
    assert sorted(path.name for path in Path("shop/fitters").iterdir()) == ["lindley.py", "waits.py"]
    assert parsed("fit shop/fitters/waits.py y d.csv")["loglik"] == pytest.approx(expected)
    Path("mine.py").unlink()
    printed = python(
        f"import sys; from shop.fitters import lindley; fit = lindley.fit({df.y.tolist()}); fit.summary()\n"
        "print(fit.loglik, 'sympy' in sys.modules, 'jinja2' in sys.modules)"
    ).split()
    assert (float(printed[0]), *printed[1:]) == (pytest.approx(expected), "False", "False")


def test_generate_overwrites_only_its_own_files():
    Path("lindley.py").write_text(LINDLEY)
    result = run("generate lindley.py --out .")
    assert (result.exit_code, Path("lindley.py").read_text()) == (2, LINDLEY)
    assert "will not overwrite" in result.stderr

    module = Path("fitters/lindley.py")
    assert run("generate lindley.py --out fitters --check").exit_code == 1
    assert not module.exists()
    run("generate lindley.py --out fitters")
    fresh = module.read_text()
    module.write_text(f"{fresh}# stale\n")
    assert "-# stale" in run("generate lindley.py --out fitters --check").stdout
    run(f"generate {Path.cwd() / 'lindley.py'} --out fitters")
    assert module.read_text() == fresh


def test_help_imports_nothing_heavy():
    printed = python(
        "import runpy, sys\n"
        "for command in ([], ['fit'], ['compare'], ['families'], ['derive'], ['generate']):\n"
        "    sys.argv = ['symlik', *command, '--help']\n"
        "    try: runpy.run_module('symlik', run_name='__main__')\n"
        "    except SystemExit as end: assert not end.code\n"
        "print(sorted({'numpy', 'numba', 'pandas', 'sympy', 'duckdb', 'scipy'} & sys.modules.keys()))"
    )
    assert printed.count("Usage") == 6
    assert printed.endswith("[]\n")


def test_the_manuals_examples():
    checker, count = doctest.OutputChecker(), 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(block, {})
        for line, shown in re.findall(r"^\$ symlik (.*)\n((?:[^$].*\n|\n)*)", block, re.MULTILINE):
            result, count = run(line), count + 1
            assert result.exit_code == (2 if shown.startswith("Error") else 0)
            assert checker.check_output(shown, result.output, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE), line
    assert count == PAGE.count("$ symlik")
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


def test_words_in_a_censoring_column_are_answered_with_a_condition():
    from symlik.cli.messages import reworded

    message = reworded("Expected numbers for censored ('running'), but row 0 has 'yes'.")
    assert message.endswith("""such as --censored "running == 'WORD'".""")
