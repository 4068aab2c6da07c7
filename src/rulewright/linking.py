"""Keeps a kernel that is made of many small functions quick to compile and to run.

This and `compiled.py` reach into Numba's internals, which is why pyproject.toml bounds its version.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.cpython.unsafe import numbers
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

trailing_zeros = cast(Callable[[int], int], numbers.trailing_zeros)
Held = TypeVar("Held")


class _Borrowed(types.Type):
    def __init__(self, held: Any) -> None:
        self.held = held
        super().__init__(f"&{held.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.held

    def field(self, name: str) -> Any:
        found = self.held.types[self.held.fields.index(name)]
        return _Borrowed(found) if isinstance(found, types.BaseNamedTuple) else found


@intrinsic
def _borrow(_: Any, held: Any) -> Any:
    """A named tuple's address, with the same fields. It lasts until the caller returns.

    Numba passes a tuple as every word of every array in it, which for ours is hundreds of arguments a call. A loop that
    is to vectorise must take its arrays out of a borrowed tuple first.
    """
    return _Borrowed(held)(held), lambda context, builder, _, values: cgutils.alloca_once_value(builder, values[0])


borrow: Callable[[Held], Held] = cast(Any, _borrow)


@register_model(_Borrowed)
class _Address(models.PrimitiveModel):
    def __init__(self, manager: Any, borrowed: _Borrowed) -> None:
        super().__init__(manager, borrowed, manager.lookup(borrowed.held).get_value_type().as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _Borrowed

    def generic_resolve(self, borrowed: _Borrowed, name: str) -> Any:  # type: ignore[override]
        return borrowed.field(name)


@lower_getattr_generic(_Borrowed)
def _read_field(context: Any, builder: Any, borrowed: _Borrowed, address: Any, name: str) -> Any:
    field = cgutils.gep_inbounds(builder, address, 0, borrowed.held.fields.index(name))
    return field if isinstance(borrowed.field(name), _Borrowed) else builder.load(field)
