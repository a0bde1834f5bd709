"""LightGBM boosters, saved with `save_model`."""

from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from modelyard.server.frameworks.categories import LightGBMCategories
from modelyard.server.loading import LoadOptions
from modelyard.server.model import DEFAULT_OUTPUT, PARALLEL_ROWS, Model, booster_metadata
from modelyard.server.schema import Schema, numeric_matrix
from modelyard.server.tensors import Columns, Features, row_count


def load(path: Path, options: LoadOptions) -> Model:
    # LightGBM reads past the end of a section that was cut short, and crashes.
    content = path.read_bytes()
    if (b"\nend of parameters" if b"\nparameters:" in content else b"\nend of trees") not in content:
        raise ValueError("the file is cut short, or is not a LightGBM model")
    booster = lightgbm.Booster(model_file=path)
    adapter, width = _Adapter(booster, options.threads), booster.num_feature()
    metadata = booster_metadata("lightgbm", width, adapter.predict(np.zeros((2, width))))
    methods = dict.fromkeys((DEFAULT_OUTPUT, "predict"), adapter.predict)
    return Model(adapter.prepare, methods, rowwise=True, metadata=metadata)


class _Adapter:
    def __init__(self, booster: Any, threads: int) -> None:
        self._booster = booster
        self._most_threads = threads
        names = booster.feature_name()
        self._schema = Schema(len(names), names, absent_is_missing=True)
        self._has_made_up_names = names == [f"Column_{index}" for index in range(len(names))]
        self._categories = LightGBMCategories(booster)
        self._codes = [{value: code for code, value in enumerate(each)} for each in self._categories.values]

    def prepare(self, features: Features) -> Features:
        features = self._schema.fit(self._renamed(features) if isinstance(features, dict) else features)
        return numeric_matrix(self._encoded(features) if isinstance(features, dict) else features)

    def predict(self, features: Features) -> Any:
        threads = 1 if row_count(features) < PARALLEL_ROWS else self._most_threads
        return self._booster.predict(features, num_threads=threads)

    def _renamed(self, columns: Columns) -> Columns:
        is_positional = self._has_made_up_names and not any(name.startswith("Column_") for name in columns)
        if is_positional and len(columns) == self._schema.count:
            return {f"Column_{index}": column for index, column in enumerate(columns.values())}
        return columns

    def _encoded(self, columns: Columns) -> Columns:
        """Replace categories by their codes. An unknown one is a missing value, as in the library."""
        if not self._codes:
            return columns
        order = list(columns)
        of_text = [position for position, name in enumerate(order) if columns[name].dtype.kind == "O"]
        names = [order[position] for position in self._categories.positions(of_text)]
        self._categories.check(names, columns)
        return columns | {
            name: np.array([codes.get(value, np.nan) for value in columns[name].tolist()], np.float64)
            for name, codes in zip(names, self._codes, strict=True)
        }
