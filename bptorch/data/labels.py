"""Which spellings of a label are one category. `Yes` and `yes` are; cobalt `Co` and the gas `CO` are not."""

import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.messages import Message
from bptorch.names import category_key, label

# A spelling is common if it has this many rows, and this frequency among the spellings of the same word.
_FEWEST_ROWS = 3
_LEAST_FREQUENCY = 0.1
_SIGNIFICANCE = 0.02
_PLAIN_WORDS = frozenset("yes no y n on off ok bad low mid top hot old new red wet dry ja oui non".split())  # noqa: SIM905
_LONGEST_SYMBOL = 3


def spellings_of(cells: pd.Series, targets: pd.DataFrame | None, policy: str) -> dict[str, str]:
    """For each spelling among these training cells, the category that it stands for.

    ``targets`` is None if the cells belong to the target itself. ``policy`` is ``data.labels``.
    """
    codes, distinct = pd.factorize(cells)
    texts = pd.Series(np.array([*map(label, distinct), None], object)[codes], dtype=object, name=cells.name)
    counts = texts.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    alike: dict[str, list[str]] = {}
    for text in counts.index:
        alike.setdefault(category_key(text), []).append(text)
    found: dict[str, str] = {}
    for key, group in alike.items():
        least = max(_FEWEST_ROWS, _LEAST_FREQUENCY * sum(counts[text] for text in group)) if group[1:] else 0
        common = {
            _cased(text): text for text in reversed(group) if counts[text] >= least or policy == "distinct"
        }
        apart = len(common) > 1 and policy != "merge"
        if apart and policy == "auto":
            apart = key not in (*_PLAIN_WORDS, "true", "false") and _differ(
                texts, targets, list(common.values())
            )
        found |= {text: common.get(_cased(text), group[0]) if apart else group[0] for text in group}
    return found


def respelt(cells: pd.Series, spellings: dict[str, str]) -> np.ndarray:
    """Each cell's category, or None if it is empty. An unseen spelling gets its word's commonest one."""
    usual = {category_key(text): category for text, category in reversed(spellings.items())}
    codes, distinct = pd.factorize(cells)
    found = [spellings.get(text, usual.get(category_key(text), text)) for text in map(label, distinct)]
    return np.array([*found, None], object)[codes]


def spelling_notes(name: str, spellings: dict[str, str]) -> list[Message]:
    merges = [f"'{text}' as '{category}'" for text, category in spellings.items() if text != category]
    keys = pd.Series({category: category_key(category) for category in spellings.values()}, dtype=object)
    apart = [f"'{category}'" for category in keys.index[keys.duplicated(keep=False)]]
    notes = []
    if merges:
        notes.append(
            Message(
                "spellings_merged",
                "In '{name}', read {merges:40}. data.labels=distinct keeps letter cases apart.",
                name=name,
                merges=list(merges),
                overrides=[{"data.labels": "distinct"}],
            )
        )
    if apart:
        notes.append(
            Message(
                "spellings_distinct",
                "In '{name}', these are separate categories: {apart:40}.",
                name=name,
                apart=list(apart),
            )
        )
    return notes


def _cased(text: str) -> str:
    """The text's letters and digits, so that spellings of one word differ only in letter case."""
    return "".join(filter(str.isalnum, text))


def _differ(texts: pd.Series, targets: pd.DataFrame | None, spellings: list[str]) -> bool:
    if targets is None:
        plain = all(
            text in (text.lower(), text.upper(), text.capitalize(), text.title()) for text in spellings
        )
        if plain and len(_cased(spellings[0])) > _LONGEST_SYMBOL:
            return False
        quoted = " and ".join(map(repr, spellings))
        raise InputError(
            "class_spellings_unclear",
            "The target '{texts}' holds {quoted}, which could be one class or several. Add "
            "data.labels=merge or data.labels=distinct.",
            texts=texts.name,
            quoted=quoted,
            overrides=[{"data.labels": "merge"}, {"data.labels": "distinct"}],
        )
    p_values = [_p_value(texts.where(texts.isin(spellings)), target) for _, target in targets.items()]
    return min(p_values) * len(p_values) < _SIGNIFICANCE  # Bonferroni correction


def _p_value(texts: pd.Series, target: pd.Series) -> float:
    """The p-value of the hypothesis that the target has the same distribution for every spelling.

    It uses the Kruskal-Wallis test for a quantity, and Pearson's chi-squared test for classes.
    """
    rows = texts.notna().to_numpy() & target.notna().to_numpy()
    codes = pd.factorize(texts[rows])[0]
    values = target[rows]
    if len(set(codes)) < 2 or values.nunique() < 2:
        return 1.0
    from scipy.stats import chi2_contingency, kruskal  # slow to import

    if pd.api.types.is_float_dtype(values):
        return float(kruskal(*(group for _, group in values.groupby(codes))).pvalue)
    return float(chi2_contingency(pd.crosstab(codes, values.to_numpy()), correction=False).pvalue)
