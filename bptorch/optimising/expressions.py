"""Reading weighted sums and conditions. The text is parsed by this grammar, and never run as code.

    conditions = condition {"," condition}
    condition  = category ("=" | "!=") label | sum comparison sum {comparison sum}
    sum        = product {("+" | "-") product}
    product    = factor {("*" | "/") factor}
    factor     = ("+" | "-") factor | number | name | "(" sum ")"

A sum is a vector: a weight for each input, then for each output, and last a constant.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from bptorch.errors import InputError, Limit, suggestion
from bptorch.model.inputs import NumberInput
from bptorch.model.schema import Schema
from bptorch.names import UNIT_IN_NAME, label

_LENGTH = Limit(20_000, "characters")
_DEPTH = Limit(30, "brackets or signs inside one another")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_DATE = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?"
_COMPARISON = "<=|>=|==|!=|[<>=≤≥≠]"
_STRICT = 1e-9  # the margin of a strict inequality, as a fraction of its bound


class Condition(NamedTuple):
    """Each of ``sums`` lies from ``low`` to ``high``, or an input is one of some categories."""

    text: str
    sums: np.ndarray  # (sums, inputs + outputs + 1)
    low: float = -np.inf
    high: float = np.inf
    categories: np.ndarray | None = None  # whether each is allowed
    subject: str = ""  # what the first sum stands for


def _plain(text: object) -> str:
    return unicodedata.normalize("NFKC", label(text)).replace("−", "-").strip()


def _pattern(name: str) -> str:
    """A regular expression for a name. It allows any spacing, and a match cannot end inside a word."""
    parts = re.findall(r"\w+|\S", name)
    if not parts:
        return "(?!)"
    boundary = r"(?!\w)" if re.search(r"\w\Z", name) else ""
    return r"\s*".join(map(re.escape, parts)) + boundary


class Parser:
    """A recursive descent parser. It takes the longest of the model's names, so names need no quotes."""

    def __init__(self, schema: Schema, key: str, text: str) -> None:
        _LENGTH.check(len(text), key)
        self.schema = schema
        self.key = key
        self.text = _plain(text)
        self.at = 0
        self.depth = 0
        self.after_comparison = False
        self.inputs = len(schema.inputs)
        self.size = self.inputs + len(schema.targets.scale) + 1
        classes = schema.targets.classes
        names = [(name, i) for i, name in enumerate(map(_plain, schema.input_names))]
        if classes is None:
            forms = ["{}", "predicted_{}"]
            outputs = schema.targets.names
        else:
            forms = ["probability_{}", "probability({})", "P({})", "{}"]
            outputs = classes
            names.append((_plain(schema.targets.names[0]), -1))
        names += [
            (form.format(_plain(output)), i)
            for i, output in enumerate(outputs, self.inputs)
            for form in forms
        ]
        if classes:  # otherwise every number 1 would be read as a class named "1"
            names = [
                (name, i) for name, i in names if i < self.inputs or not re.fullmatch(f"-?{_NUMBER}", name)
            ]
        self.names = names + [(short[1], i) for name, i in names if (short := re.match(UNIT_IN_NAME, name))]

    def objective(self) -> np.ndarray:
        labels = list(map(_plain, self.schema.targets.classes or []))
        if self.text in labels and self.text not in map(_plain, self.schema.input_names):
            return self._unit(self.inputs + labels.index(self.text))
        if self._name(peek=True) == -1:
            self._name()
            if not self._take("==?"):
                self._fail(
                    "class_not_named",
                    "Name one class, as in {key}={labels}. The classes are: {other_labels}.",
                    key=self.key,
                    labels=labels[-1],
                    other_labels=list(labels),
                )
            total = self._unit(self.inputs + self._label(labels))
        else:
            total = self._sum()
        self._end()
        if not total[:-1].any():
            self._fail("objective_is_empty", "It names no input or target.")
        return total

    def conditions(self) -> list[Condition]:
        return [
            condition._replace(text=text)
            for text, chain in self._listed(self._condition)
            for condition in chain
        ]

    def columns(self) -> list[int]:
        """The positions of the inputs in a list."""
        used = [int(i) for _, total in self._listed(self._factor) for i in np.flatnonzero(total)]
        return (
            used
            if max(used, default=0) < self.inputs
            else self._fail("not_an_input", "It takes the names of inputs.")
        )

    def _listed[Item](self, read: Callable[[], Item]) -> Iterator[tuple[str, Item]]:
        """Comma-separated items, each with its text. Quotes, and brackets around the list, are optional."""
        if self.text.endswith("]") and self._name(peek=True) is None and self._take(r"\["):
            self.text = self.text[:-1]
        while self._take(r"[,;\s]*") is not None and self.at < len(self.text):
            quote = self._take("['\"]") if self._name(peek=True) is None else None
            start = self.at
            item = read()
            yield self.text[start : self.at].strip(), item
            if quote:
                self._take(quote)
            if self._take(r"[,;]|and\b") is None:
                self._end()

    def _condition(self) -> list[Condition]:
        self.after_comparison = False
        start = self.at
        if (position := self._name(peek=True)) is not None and self._labels(position):
            self._name()
            return [self._choice(position)]
        left = self._sum()
        found = []
        subject = self.text[start : self.at].strip()
        while sign := self._take(_COMPARISON):
            if sign in ("!=", "≠"):
                self._fail("unequal_number", "!= is for categories. Use < or > for a number.")
            self.after_comparison = True
            start = self.at
            right = self._sum()
            found.append(self._compared(left, sign, right, subject, self.text[start : self.at].strip()))
            left = right
            subject = self.text[start : self.at].strip()
        return found or self._fail(
            "no_comparison", "'{subject}' needs a comparison, such as >=45.", subject=subject
        )

    def _compared(self, left: np.ndarray, sign: str, right: np.ndarray, *texts: str) -> Condition:
        below, above = sign[0] in "<≤", sign[0] in ">≥"
        if not left[:-1].any():
            left, right = right, left
            below, above = above, below
            texts = texts[::-1]
        if right[:-1].any():
            weights = left - right
            bound = 0.0
            subject = "{} - ({})".format(*texts)
        else:
            weights = left
            bound = float(right[-1])
            subject = texts[0]
        if not weights[:-1].any():
            self._fail("condition_is_empty", "A condition names no input or target.")
        gap = _STRICT * (abs(bound) or 1) * (sign in "<>")
        low, high = -np.inf if below else bound + gap, np.inf if above else bound - gap
        return Condition("", weights[None], low, high, subject=subject)

    def _choice(self, position: int) -> Condition:
        labels = self._labels(position)
        if (sign := self._take(_COMPARISON)) not in ("=", "==", "!=", "≠"):
            self._fail(
                "category_compared", "A category takes = or !=, with one of: {labels}.", labels=list(labels)
            )
        chosen = [self._label(labels)]
        while position >= 0 and self._take(r"\||or\b"):
            chosen.append(self._label(labels))
        if position >= 0:
            allowed = np.isin(np.arange(len(labels)), chosen, invert=sign in ("!=", "≠"))
            return Condition("", self._unit(position)[None], categories=allowed)
        probability = self._unit(self.inputs + chosen[0])
        name = labels[chosen[0]]
        if sign in ("!=", "≠"):
            if len(labels) > 2:
                self._fail(
                    "class_excluded",
                    "Name the class that you want, or give a bound such as P({name})<=0.1.",
                    name=name,
                )
            return Condition("", probability[None], high=0.5 - _STRICT, subject=f"P({name})")
        leads = [
            probability - self._unit(self.inputs + other)
            for other in range(len(labels))
            if other != chosen[0]
        ]
        return Condition("", np.array([probability, *leads]), low=_STRICT, subject=f"P({name})")

    def _labels(self, position: int) -> list[str]:
        if position >= self.inputs:
            return []
        labels = self.schema.targets.classes if position < 0 else self.schema.inputs[position].categories
        return list(map(_plain, labels or []))

    def _label(self, labels: list[str]) -> int:
        found = self._longest((text, k) for k, text in enumerate(labels))
        if found is None:
            word = re.split("[,;]", self.text[self.at :])[0].strip()
            self._fail(
                "unknown_category",
                "No training row had '{word}'.{suggestion} They had: {labels}.",
                word=word,
                suggestion=suggestion(word, labels),
                labels=list(labels),
            )
        self.at = found[1]
        return found[0]

    def _sum(self) -> np.ndarray:
        total = self._product()
        while sign := self._take("[+-]"):
            total = total + self._product() * (1 if sign == "+" else -1)
        return (
            total
            if np.isfinite(total).all()
            else self._fail("number_too_large", "A number is too large, or is divided by 0.")
        )

    @np.errstate(all="ignore")
    def _product(self) -> np.ndarray:
        total = self._factor()
        while sign := self._take("[*×·/]"):
            other = self._factor(factor=bool(total[:-1].any()))
            if other[:-1].any() and sign == "/":
                self._fail("division_by_column", "It divides by a column. Write a/b <= 0.5 as a <= 0.5*b.")
            if other[:-1].any() and total[:-1].any():
                self._fail(
                    "product_of_columns", "It multiplies two columns, and only weighted sums are allowed."
                )
            total = (
                total / other[-1]
                if sign == "/"
                else other * total[-1]
                if other[:-1].any()
                else total * other[-1]
            )
        return total

    def _factor(self, factor: bool = False) -> np.ndarray:
        """Read one factor.

        A column's name may be a number, such as a wavelength. In a multiplier (``factor``) or in a bound,
        such text is read as a number and not as the name.
        """
        start = self.at
        position = self._name()
        end = self.at
        self.at = start
        date = self._take(_DATE)
        number = self._take(_NUMBER)
        plain = factor or self.after_comparison or re.match(r"\s*[*×·]", self.text[self.at :])
        if position is not None and (end > self.at or (end == self.at and not plain)):
            self.at = end
            if self._labels(position):
                self._fail(
                    "category_in_sum",
                    "'{strip}' is a category, so it cannot be in a sum.",
                    strip=self.text[start:end].strip(),
                )
            return self._unit(position)
        if date:
            return self._unit(-1) * NumberInput(self.key, date=True).read(pd.Series([date], name=self.key))[0]
        if number:
            return self._unit(-1) * float(number)
        if not (sign := self._take(r"[+(-]")):
            word = re.match(r"\s*([^-+*/<>=!,]*)", self.text[self.at :])[1].strip()  # type: ignore[index]
            classes = map(_plain, self.schema.targets.classes or [])
            names = [
                *self.schema.targets.names,
                *(f"P({name})" for name in classes),
                *self.schema.input_names,
            ]
            if word:
                self._fail(
                    "unknown_name",
                    "The model has no '{word}'.{suggestion} The names are: {names:40}.",
                    word=word,
                    suggestion=suggestion(word, names),
                    names=list(names),
                )
            self._fail("term_missing", "Something is missing. The names are: {names:40}.", names=list(names))
        self.depth += 1
        _DEPTH.check(self.depth, self.key)
        inner = self._sum() if sign == "(" else self._factor() * (1 if sign == "+" else -1)
        self.depth -= 1
        return (
            inner
            if sign != "(" or self._take(r"\)")
            else self._fail("open_bracket", "A bracket is not closed.")
        )

    def _name(self, peek: bool = False) -> int | None:
        """An input's or an output's position, or -1 for a classification target."""
        found = self._longest(self.names)
        if found and not peek:
            self.at = found[1]
        return found[0] if found else None

    def _longest(self, names: Iterable[tuple[str, int]]) -> tuple[int, int] | None:
        """The position and the end of the longest name at the cursor. Exact letter case breaks a tie."""
        rest = self.text[self.at :]
        initial = rest.lstrip(" '\"")[:1].casefold()
        matches = {}
        for name, position in names:
            if name.lstrip("'\"")[:1].casefold() == initial:
                for exact, flags in ((False, re.I), (True, 0)):
                    if match := re.match(rf"\s*(['\"]?){_pattern(name)}\1", rest, flags):
                        matches[position, name] = (match.end(), exact)
        if not matches:
            return None
        best = max(matches.values())
        if len(tied := {position for (position, _), rank in matches.items() if rank == best}) > 1:
            self._fail(
                "name_ambiguous",
                "'{strip}' fits several names. Write it in full.",
                strip=rest[: best[0]].strip(),
            )
        return tied.pop(), self.at + best[0]

    def _take(self, pattern: str) -> str | None:
        if match := re.compile(rf"\s*({pattern})").match(self.text, self.at):
            self.at = match.end()
        return match[1] if match else None

    def _unit(self, position: int) -> np.ndarray:
        return np.eye(1, self.size, position % self.size)[0]

    def _end(self) -> None:
        if rest := self.text[self.at :].strip():
            self._fail(
                "text_left_over",
                "'{rest}' is left over. Write 2*x for twice x, and numbers with a point and no unit.",
                rest=rest[:40],
            )

    def _fail(self, kind: str, template: str, /, **values: Any) -> NoReturn:
        whole = "Cannot read {key}={text}: " + template
        raise InputError(kind, whole, **{"key": self.key, "text": self.text[:200], **values})
