"""Sending rows in batches, and printing one prediction for each."""

import json
from collections.abc import Iterator
from typing import Any

from modelyard.cli.calls.endpoint import Endpoint, RefusedError
from modelyard.cli.calls.inputs import Body, Rows, batches
from modelyard.cli.calls.records import in_one_order
from modelyard.cli.calls.requests import Requests
from modelyard.cli.calls.service import OPENAI
from modelyard.cli.calls.tensors import predictions_in
from modelyard.cli.output import say
from modelyard.cli.progress import progress_bar
from modelyard.cli.tables.table import Table
from modelyard.cli.tables.writing import Sheet
from modelyard.errors import ModelyardError

# A quarter of what the gateway takes. A batch of long rows is halved until it fits.
_BATCH_BYTES = 16 * 2**20


class _NotByRowError(ModelyardError):
    def __init__(self, reply: Any, rows: int) -> None:
        super().__init__(f"the reply to {rows} rows has no prediction for each: {_as_json(reply)[:300]}")
        self.reply, self.rows = reply, rows


class Predictor:
    def __init__(self, endpoint: Endpoint, protocol: str | None, batch_size: int) -> None:
        self._endpoint, self._requests = endpoint, Requests(endpoint, protocol)
        self._batch_size = batch_size

    def print(self, given: Body | Rows, *, as_csv: bool) -> None:
        if isinstance(given, Body) and (rows := self._rows_in(given.value, as_csv)):
            given = in_one_order(rows)
        if isinstance(given, Body):
            if as_csv:
                raise ModelyardError("-o csv needs rows, and this input is a whole request")
            request = self._requests.of_body(given.value)
            say(_as_json(self._endpoint.call(request.path, request.body)))
        elif as_csv:
            sheet = Sheet(given if isinstance(given, Table) else None)
            for predictions in self._all(given, bar=False):
                sheet.add(predictions)
        else:
            say(self._json(given))

    def _rows_in(self, body: Any, as_csv: bool) -> list[Any] | None:
        """Those of a V1 body, where sending it whole would not do."""
        rows = body["instances"] if isinstance(body, dict) and body.keys() == {"instances"} else None
        if not isinstance(rows, list):
            return None
        return rows if as_csv or len(rows) > self._batch_size or self._requests.protocol == "v2" else None

    def _json(self, rows: Rows) -> str:
        try:
            parts = [_as_json(predictions)[1:-1] for predictions in self._all(rows, bar=True)]
        except _NotByRowError as error:
            # A server of the user's own may answer in any form.
            if error.rows < len(rows) or (isinstance(error.reply, dict) and "predictions" in error.reply):
                raise
            return _as_json(error.reply)
        return f'{{"predictions": [{", ".join(parts)}]}}'

    def _all(self, rows: Rows, *, bar: bool) -> Iterator[list[Any]]:
        done = 0
        with progress_bar(len(rows), shown=bar and len(rows) > self._batch_size) as show:
            for batch in batches(rows, self._batch_size):
                try:
                    yield self._predict(batch)
                except RefusedError as error:
                    place = f"rows {done + 1} to {done + len(batch)}: " if len(batch) < len(rows) else ""
                    advice = f"\n  {rows.advice()}" if isinstance(rows, Table) and error.status == 400 else ""
                    raise ModelyardError(f"{place}{error}{advice}") from error
                done += len(batch)
                show(done, f"{done:,} rows")

    def _predict(self, rows: list[Any]) -> list[Any]:
        request = self._requests.of_rows(rows)
        if len(body := request.body) > _BATCH_BYTES and len(rows) > 1:
            return self._predict(rows[: len(rows) // 2]) + self._predict(rows[len(rows) // 2 :])
        reply = self._endpoint.call(request.path, body)
        if self._requests.protocol == OPENAI and isinstance(reply, dict) and "data" in reply:
            reply = [item["embedding"] for item in sorted(reply["data"], key=lambda item: item["index"])]
        if (predictions := predictions_in(reply, len(rows))) is None:
            raise _NotByRowError(reply, len(rows))
        return predictions


def _as_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    # Printing escapes what is not printable, and JSON knows only its own escapes.
    return text if text.isprintable() else json.dumps(value)
