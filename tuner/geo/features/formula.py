"""Band arithmetic. simpleeval walks the formula, and knows only the operations listed here."""

import ast
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator
from simpleeval import SimpleEval

from tuner._common.arrays import Floats
from tuner._common.errors import InputError, listed
from tuner._common.limits import LONGEST_FORMULA, check_limit
from tuner.data.samples import usable
from tuner.geo.features.indices import quotient
from tuner.geo.features.step import Band, Image, Images, Step

DEEPEST = 100  # operations within one another


def _on_floats(function: Callable[..., Any]) -> Callable[..., Floats]:
    """Whole numbers would overflow, or grow without end."""
    return lambda *values: function(*np.broadcast_arrays(*(np.asarray(v, float) for v in values)))


OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: quotient},
    **{ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive},
}
FUNCTIONS: dict[str, np.ufunc] = {"sqrt": np.sqrt, "log": np.log, "exp": np.exp, "abs": np.abs}
FUNCTIONS |= {"min": np.minimum, "max": np.maximum}


def _bands_in(node: ast.expr, depth: int = 0) -> list[str]:
    """Raises ValueError for all but arithmetic, before any pixel is read."""
    match node:
        case _ if depth > DEEPEST:
            raise ValueError("it is nested too deeply")
        case ast.Name(name):
            return [name]
        case ast.Constant(int() | float() as number) if abs(number) < 1e300:
            return []
        case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
            parts = [operand]
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            parts = [left, right]
        case ast.Call(ast.Name(name), parts, []) if name in FUNCTIONS:
            if len(parts) != FUNCTIONS[name].nin:
                raise ValueError(f"{name} takes {FUNCTIONS[name].nin} values")
        case _:
            raise ValueError(f"{ast.unparse(node)[:60]} is not arithmetic")
    return [band for part in parts for band in _bands_in(part, depth + 1)]


class Formula(Step):
    kind = "formula"
    name: str
    formula: str

    @cached_property
    def _tree(self) -> ast.expr:
        # As papers print them.
        text = self.formula.replace("^", "**").translate(str.maketrans("−–×·÷", "--**/"))
        return ast.parse(" ".join(text.split()), mode="eval").body

    @model_validator(mode="after")
    def _is_arithmetic(self) -> Self:
        finding = f"The formula of {self.name} has {{}} characters"
        check_limit(len(self.formula), LONGEST_FORMULA, finding, "Split it into several.")
        try:
            if not self.named_bands:
                raise ValueError("it names no band")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InputError(
                f"{self.name}: {self.formula!r} is no formula: {error.args[0]}. Use bands, "
                f"numbers, + - * / ** and {listed(FUNCTIONS)}. Quote one that has a comma."
            ) from None
        return self

    @property
    def named_bands(self) -> list[Band]:
        return list(dict.fromkeys(_bands_in(self._tree)))

    def in_units_of(self, images: Images) -> Self:
        if doubt := next((x.doubt for x in images.origins(self.named_bands) if x.doubt), ""):
            cause = doubt.partition(", or add")[0]
            raise InputError(f"{self.name} depends on the bands' scale and offset. {cause}.")
        return self

    def apply(self, images: Images) -> list[Image]:
        remedy = f"The formula of {self.name} uses it."
        operands = {str(band): images.find(band, remedy) for band in self.named_bands}
        if len(times := {image.times for image in operands.values()} - {()}) > 1:
            raise InputError(f"{self.name}: {listed(operands)} differ in their dates.")

        def compute() -> Floats:
            evaluator = SimpleEval(
                {kind: _on_floats(function) for kind, function in OPERATORS.items()},
                {name: _on_floats(function) for name, function in FUNCTIONS.items()},
                {name: image.values for name, image in operands.items()},
            )
            with np.errstate(all="ignore"):
                values = evaluator.eval(self.formula, self._tree)
            return np.where(usable(values), values, np.nan)

        return [Image(self.name, compute, times.pop() if times else ())]
