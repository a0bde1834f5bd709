from pathlib import Path

import pytest
import yaml

from tests.fuzz.targets import TARGETS

SEEDS = yaml.safe_load(Path(__file__).with_name("seeds.yaml").read_text())


@pytest.mark.parametrize("name", TARGETS)
def test_no_parser_fails_on_its_seeds(name):
    assert SEEDS[name]
    for seed in SEEDS[name]:
        TARGETS[name](seed)
