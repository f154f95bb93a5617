"""The base of a likelihood's optional protocols, which makes asking for one cheap."""

from typing import Protocol

_answers: dict[tuple[type, type], bool] = {}


class _ByClass(type(Protocol)):  # type: ignore[misc]
    """Python looks up every member at each ``isinstance``. A class's instances all answer alike."""

    def __instancecheck__(cls, instance: object) -> bool:
        if (key := (cls, type(instance))) not in _answers:
            _answers[key] = super().__instancecheck__(instance)
        return _answers[key]


class Ability(Protocol, metaclass=_ByClass):
    pass
