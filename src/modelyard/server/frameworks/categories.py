"""Giving a table back the pandas categories that a booster was trained on, which JSON does not carry."""

import contextlib
import functools
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from modelyard.server.errors import RequestError


class XGBoostCategories:
    def __init__(self, booster: Any) -> None:
        self._booster = booster
        self._positions = [index for index, kind in enumerate(booster.feature_types or ()) if kind == "c"]
        # Before 3.1, a model kept only the codes of its categories, not their values.
        self.known = bool(
            self._positions and hasattr(booster, "get_categories") and not booster.get_categories().empty()
        )

    def restore(self, frame: Any) -> Any:
        import pandas

        for position in self._positions:
            column = frame.iloc[:, position]
            # XGBoost checks the type of a column's categories, even when no row has one.
            values = column.dropna().unique().tolist() or [self._example(position)]
            # A missing value has made floats of whole numbers.
            whole = [int(each) if isinstance(each, float) and each.is_integer() else each for each in values]
            frame.isetitem(position, pandas.Categorical(column, categories=whole))
        return frame

    def _example(self, position: int) -> str | int:
        saved = self._saved[position]
        if "offsets" not in saved:
            return int(saved["values"][0])
        return bytes(byte % 256 for byte in saved["values"][: saved["offsets"][1]]).decode(errors="replace")

    @functools.cached_property
    def _saved(self) -> Any:
        """Each feature's categories. The library's own accessor for them needs pyarrow."""
        booster = json.loads(self._booster.save_raw("json"))["learner"]["gradient_booster"]
        return booster.get("gbtree", booster)["model"]["cats"]["enc"]


class LightGBMCategories:
    def __init__(self, booster: Any) -> None:
        # The model lists the values of each pandas category column in order, but not whose they are.
        self.values: Sequence[Sequence[Any]] = booster.pandas_categorical or ()
        self.known = bool(self.values)
        self._lookalikes = [dict(_lookalikes(each)) for each in self.values]
        # Only a booster that was read from text has its settled parameters.
        loaded = type(booster)(model_str=booster.model_to_string(num_iteration=1)) if self.known else booster
        self._marked = loaded.params.get("categorical_feature", ())

    def positions(self, of_text: Collection[int]) -> list[int]:
        """Which columns `values` belong to."""
        # Ordered categories are not marked as categorical, so only the request can tell which they are.
        for candidates in (self._marked, of_text):
            if len(candidates) == len(self.values):
                return sorted(candidates)
        raise RequestError(f"the input has {len(of_text)} columns of text: expected {len(self.values)}")

    def check(self, names: Iterable[str], columns: Any) -> None:
        """The library takes 1 for an unknown category where it knows "1", and answers all the same."""
        for name, lookalikes in zip(names, self._lookalikes, strict=True):
            for value in columns[name].tolist() if lookalikes else ():
                if value in lookalikes:
                    meant = json.dumps(lookalikes[value])
                    raise RequestError(f"{name} holds {json.dumps(value)}: the model's category is {meant}")

    def restore(self, frame: Any) -> Any:
        of_text = [position for position, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]
        names = frame.columns[self.positions(of_text)]
        self.check(names, frame)
        return frame.astype(dict.fromkeys(names, "category"))


def _lookalikes(categories: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """Each number as text and each text as a number, with the category that it stands for."""
    known = set(categories)
    for category in categories:
        with contextlib.suppress(ValueError):
            if (other := float(category) if isinstance(category, str) else str(category)) not in known:
                yield other, category


def categories_of(estimator: Any) -> XGBoostCategories | LightGBMCategories | None:
    """For the boosters' scikit-learn wrappers, if they were trained on categories."""
    found: XGBoostCategories | LightGBMCategories
    match type(estimator).__module__:
        case "xgboost.sklearn":
            found = XGBoostCategories(estimator.get_booster())
        case "lightgbm.sklearn":
            found = LightGBMCategories(estimator.booster_)
        case _:
            return None
    return found if found.known else None
