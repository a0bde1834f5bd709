"""Where a gateway counts."""

import os
from pathlib import Path

from modelyard.access.quotas.ledger import Ledger
from modelyard.access.quotas.own import OwnLedger
from modelyard.errors import MissingExtraError


def make_ledger(usage_file: Path | None, valkey_url: str | None) -> Ledger:
    if not valkey_url:
        return OwnLedger(usage_file)
    try:
        from modelyard.access.quotas.shared import SharedLedger
    except ModuleNotFoundError as error:
        raise MissingExtraError("Valkey", "valkey") from error
    return SharedLedger(valkey_url, os.environ.get("MODELYARD_VALKEY_PASSWORD") or None)
