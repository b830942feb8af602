"""An expression's text, compiled so that its arithmetic is in float64 and its transforms keep what they learn."""

import ast
import builtins
import copy
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
from formulaic.transforms import TRANSFORMS

from symlik import limits
from symlik.errors import DataError
from symlik.model import transforms
from symlik.model.formula import python_tree

_BUILTINS = ("abs", "bool", "float", "int", "len", "list", "max", "min", "pow", "range", "round", "str", "sum")
_NUMPY = ("sqrt", "sin", "cos", "tan", "tanh", "log1p", "expm1", "floor", "ceil", "minimum", "maximum", "pi", "inf")
FUNCTIONS: dict[str, Any] = {
    **{name: TRANSFORMS[name] for name in TRANSFORMS.keys() - {"hashed", "lag"}},
    **{name: getattr(builtins, name) for name in _BUILTINS},
    **{name: getattr(np, name) for name in _NUMPY},
    "exp10": lambda x: 10.0**x,  # formulaic's is x**10
}
_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
VALUES = frozenset({"np", "contr", "pi", "inf", "bool", "float", "int", "str", *_CONTRASTS})  # need not be called
_BY_ROW = frozenset({"I", "C", "Q", "abs", "pow", "round", "exp10", *_CONTRASTS, *transforms.STATEFUL})


class Program(NamedTuple):
    code: CodeType
    transforms: list[tuple[str, CodeType]]  # innermost first: each one's name, and the code of its arguments
    by_row: bool  # its form shows that each row's value depends on that row alone


def _number(value: Any) -> Any:
    """In NumPy, True + True is True and exp(True) has three digits."""
    return value.astype(np.float64) if getattr(getattr(value, "dtype", None), "kind", "O") in "biu" else value


def _truth(value: Any) -> Any:
    numeric = getattr(getattr(value, "dtype", None), "kind", "O") == "f"
    return value.astype(bool) if numeric and np.isin(value, (0, 1)).all() else value


def _transform(name: str, state: dict[str, Any], *args: Any, **keywords: Any) -> Any:
    if not state:
        _arguments(name, *args, **keywords)
    return TRANSFORMS[name](*args, **keywords, _state=state)


def _arguments(name: str, *args: Any, **keywords: Any) -> tuple[Any, dict[str, Any]]:
    data, options = transforms.arguments(name, *args, **keywords)
    if max(options.get("df") or 0, options.get("degree") or 0) > limits.DENSE_COEFFICIENTS:
        raise DataError(f"{name}() would have more columns than the limit of {limits.DENSE_COEFFICIENTS:,}.")
    return data, options


SCOPE = FUNCTIONS | {function.__name__: function for function in (_number, _truth, _transform, _arguments)}
SCOPE["__builtins__"] = {"__import__": __import__}  # NumPy's methods import through their caller's builtins


def _call(function: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), list(args), [])


def _code(node: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")


class _Rewriter(ast.NodeTransformer):
    """Columns become _column(name), and transforms get _state(number)."""

    def __init__(self, text: str, columns: tuple[str, ...], aliases: dict[str, str]) -> None:
        self.text, self.columns, self.aliases, self.by_row = text, columns, aliases, True
        self.transforms: list[tuple[str, CodeType]] = []

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = self.aliases.get(node.id, node.id)
        return _call("_column", ast.Constant(name)) if name in self.columns else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.by_row &= getattr(node.value, "id", "") in ("np", "contr")
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.by_row = False
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if isinstance(node.op, ast.BitXor):
            raise DataError(f"In {self.text}, ^ is not a power. Write {self.text.replace('^', '**')}.")
        self.by_row &= not isinstance(node.op, ast.MatMult)
        cast = "_truth" if isinstance(node.op, ast.BitAnd | ast.BitOr) else "_number"
        return ast.BinOp(_call(cast, self.visit(node.left)), node.op, _call(cast, self.visit(node.right)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        cast = "_truth" if isinstance(node.op, ast.Invert) else "_number"
        return ast.UnaryOp(node.op, _call(cast, self.visit(node.operand)))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name, module = getattr(node.func, "id", ""), getattr(getattr(node.func, "value", None), "id", "")
        if name == "Q":
            return _call("_column", *node.args)
        function = getattr(np, node.func.attr, None) if module == "np" else FUNCTIONS.get(name)  # type: ignore[attr-defined]
        elementwise = isinstance(function, np.ufunc) and function.signature is None
        self.by_row &= elementwise or name in _BY_ROW or module == "contr"
        args, keywords = [self.visit(arg) for arg in node.args], [self.visit(each) for each in node.keywords]
        if name == "C" and args and getattr(getattr(args[0], "func", None), "id", "") == "_column":
            args[0].func.id = "_field"  # its codes are wanted, not its values
        if name in transforms.STATEFUL or (elementwise and "d->d" in function.types):  # type: ignore[union-attr]
            args[:1] = [_call("_number", arg) for arg in args[:1]]
        if name not in transforms.STATEFUL:
            return ast.Call(node.func if name else self.visit(node.func), args, keywords)
        gather = ast.Call(ast.Name("_arguments", ast.Load()), [ast.Constant(name), *args], keywords)
        state = _call("_state", ast.Constant(len(self.transforms)))
        self.transforms.append((name, _code(copy.deepcopy(gather))))
        return ast.Call(ast.Name("_transform", ast.Load()), [ast.Constant(name), state, *args], keywords)


@lru_cache(maxsize=1024)
def program(text: str, columns: tuple[str, ...]) -> Program:
    """Compile an expression in which `columns` are the names that stand for data."""
    tree, aliases = python_tree(text)
    rewriter = _Rewriter(text, columns, aliases)
    code = _code(rewriter.visit(tree.body))
    return Program(code, rewriter.transforms, rewriter.by_row)
