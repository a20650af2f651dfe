"""Rules, sizings, portfolios and schedules by name: `name[:key=value,...]` or `file.py:Class[:...]`."""

import inspect
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.core.settings import format_settings, parse_settings
from sp_strategy.core.user_code import load_object, split_reference

_WORD_BOUNDARY = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"


class Named:
    """A base class that names an object after its class and its dataclass fields."""

    @property
    def name(self) -> str:
        """The class's name in lower case with hyphens."""
        return re.sub(_WORD_BOUNDARY, "-", type(self).__name__).lower()

    @property
    def label(self) -> str:
        """The name, with any parameters that differ from their defaults."""
        changed: dict[str, Any] = {}
        if is_dataclass(self):
            for field in fields(self):
                if field.init and getattr(self, field.name) != field.default:
                    changed[field.name] = getattr(self, field.name)
        if not changed:
            return self.name
        return f"{self.name}:{format_settings(changed)}"


@dataclass(frozen=True)
class Registry[Kind]:
    """The built-in subclasses of one base class.

    Attributes:
        noun: What error messages call an instance, such as "rule".
        base: The class that every instance must have.
        kinds: The built-in subclasses by name.
    """

    noun: str
    base: type[Kind]
    kinds: Mapping[str, type[Kind]]

    def make(self, specification: Any) -> Kind:
        """Return an instance from `specification`: an instance, a class, or text that `parse` reads."""
        if isinstance(specification, self.base):
            return specification
        if isinstance(specification, str):
            kind, settings = self.parse(specification)
            return kind(**settings)
        if isinstance(specification, type) and issubclass(specification, self.base):
            self._check_parameters(specification, specification.__name__, ())
            return specification()
        raise InputError(
            f"{specification!r} is not a {self.noun}; give a {self.noun}'s name or {self._subclass_hint}"
        )

    def parse(self, text: str) -> tuple[type[Kind], dict[str, Any]]:
        """Return the class that `text` names, and the parameters that it sets."""
        file, name, parameter_text = split_reference(text.strip())
        if file:
            kind = load_object(f"{file}:{name}")
            if not (isinstance(kind, type) and issubclass(kind, self.base)):
                raise InputError(f"{name} in {file} is not a {self.noun}; name {self._subclass_hint}")
        else:
            name = name.lower().replace("_", "-")
            check_choice(self.noun, name, self.kinds)
            kind = self.kinds[name]
        settings = parse_settings(parameter_text)
        self._check_parameters(kind, name, settings)
        return kind, settings

    def _check_parameters(self, kind: type, name: str, keys: Collection[str]) -> None:
        """Raise `InputError` unless `kind` can be instantiated with exactly the keywords in `keys`."""
        if inspect.isabstract(kind):
            methods = " and ".join(sorted(getattr(kind, "__abstractmethods__", ())))
            raise InputError(f"{self.noun} {name} is abstract; define {methods} in it")
        parameters = inspect.signature(kind).parameters
        if keys and not parameters:
            raise InputError(f"{self.noun} {name} has no parameters; write it as {name}")
        for key in keys:
            check_choice(f"{name} parameter", key, parameters)
        for key, parameter in parameters.items():
            is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if parameter.default is parameter.empty and not is_variadic and key not in keys:
                raise InputError(
                    f"{self.noun} {name} has no default for {key}; add :{key}=VALUE after its name, or "
                    "give an instance"
                )

    @property
    def _subclass_hint(self) -> str:
        return f"a subclass of sp_strategy.{self.base.__name__}"
