"""The Python callables that one schema entry stands for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from schema import Family, Op, Param, SchemaError

Place = Literal["function", "raw", "method"]
Variant = Literal["plain", "out", "inplace", "rebind"]

# In the order that Arguments::options reads them.
OPTION_PARAMS = (
    Param("DType", "dtype", True, "None", True),
    Param("Layout", "layout", True, "None", True),
    Param("Device", "device", True, "None", True),
    Param("bool", "requires_grad", True, "False", True),
    Param("bool", "pin_memory", True, "False", True),
    Param("object", "placement", True, "None", True),
    Param("object", "sbp", True, "None", True),
)
# Only these have an in-place function beside their method.
_IN_PLACE_NAMES = """abs acos acosh addmv asin asinh atan atanh ceil clamp clamp_max
    clamp_min cos cosh deg2rad erf erfc exp exp2 expm1 floor frac i0 index_put ldexp lerp log log10
    log1p log2 logit nan_to_num neg rad2deg reciprocal relu round rsqrt sigmoid sin sinc sinh sqrt
    square tan tanh trunc xlogy"""
_IN_PLACE_FUNCTIONS = set(_IN_PLACE_NAMES.split())


@dataclass(frozen=True)
class Form:
    """One overload of one name in one place."""

    op: Op
    name: str
    place: Place
    variant: Variant

    @property
    def params(self) -> list[Param]:
        """What Python passes. A method's first is `self`."""
        params: list[Param] = []
        for param in self.op.params:
            if param.type == "Options":
                params += OPTION_PARAMS
            elif param.type == "Dims" and param.name == "size":
                # Refuses a bare int, so that `randint(3, 10)` is not read as ten values below 3.
                params.append(replace(param, type="Shape"))
            else:
                params.append(param)
        if self.place == "method" or self.variant == "inplace":
            params[0] = replace(params[0], type="Tensor")
        if self.variant == "out":
            params.append(
                Param("Tensor[]" if self.op.fields else "Tensor", "out", True, "None", True)
            )
        return params

    @property
    def visible_params(self) -> list[Param]:
        return self.params[1:] if self.place == "method" else self.params

    @property
    def is_variadic(self) -> bool:
        """Whether its only positional argument is a list, which can then be spread out."""
        positional = [param for param in self.visible_params if not param.keyword_only]
        return len(positional) == 1 and positional[0].type in ("Dims", "Shape", "Tensor[]")

    @property
    def doc(self) -> str:
        if self.variant in ("inplace", "rebind"):
            return f"The in-place form of `{self.op.name}`. {self.op.doc}"
        if self.name != self.op.name:
            return f"Another name for `{self.op.name}`. {self.op.doc}"
        return self.op.doc


def forms_of(op: Op) -> Iterator[Form]:
    flags = op.flags
    module: Place | None = "raw" if "raw" in flags else "function" if "function" in flags else None
    for name in (op.name, *op.aliases):
        if module:
            yield Form(op, name, module, "out" if "out" in flags else "plain")
            beside_method = module == "raw" or op.name in _IN_PLACE_FUNCTIONS
            if "inplace" in flags and (beside_method or "method" not in flags):
                yield Form(op, f"{name}_", module, "inplace")
        if "method" in flags:
            yield Form(op, name, "method", "plain")
            if "inplace" in flags:
                yield Form(op, f"{name}_", "method", "inplace")
        if "rebind" in flags:
            yield Form(op, f"{name}_", "method", "rebind")


def all_forms(families: Iterable[Family]) -> list[Form]:
    return [form for family in families for op in family.ops for form in forms_of(op)]


def require_distinct_names(families: Iterable[Family]) -> None:
    """Overloads are tried in order, which only means something within one file."""
    owners: dict[tuple[str, bool], Family] = {}
    for family in families:
        for form in all_forms([family]):
            owner = owners.setdefault((form.name, form.place == "method"), family)
            if owner is not family:
                raise SchemaError(f"'{form.name}' is in both {owner.name} and {family.name}")


def param_list(params: Iterable[Param], texts: Iterable[str], starred: bool = False) -> str:
    """Joins the parameters' `texts`, with a `*` before the keywords unless one is `starred`."""
    parts = []
    for param, text in zip(params, texts, strict=True):
        if param.keyword_only and not starred:
            parts.append("*")
            starred = True
        parts.append(text)
    return ", ".join(parts)
