"""Runs one target under libFuzzer. An input is JSON, and a mutation changes one value in it."""

import copy
import json
import random
import sys
from pathlib import Path

import atheris
import yaml

with atheris.instrument_imports(include=["modelyard"]):
    from tests.fuzz.targets import TARGETS, raw

EDGES = [
    None,
    True,
    0,
    -1,
    1,
    2,
    2**31,
    2**62,
    2**63 - 1,
    2**64,
    10**400,
    1e308,
    0.5,
    "",
    "\ud800",
    [],
    {},
    [[]],
]


def places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from places(value)


def changed_text(text, chance, words):
    if text.startswith("hex:"):
        return "hex:" + atheris.Mutate(raw(text) or b" ", 64).hex()
    if chance.random() < 0.5:
        return atheris.Mutate(text.encode(errors="replace") or b" ", 400).decode(errors="replace")
    pieces = text.split(" ")
    pieces[chance.randrange(len(pieces))] = chance.choice(chance.choice(words).split(" "))
    return " ".join(pieces)


def mutate(data, most, seed):
    chance, root = random.Random(seed), [json.loads(data or "0")]
    holder, key = chance.choice(list(places(root)))
    donor = copy.deepcopy(chance.choice(VALUES))
    match chance.randrange(8), holder[key]:
        case 0, _ if holder is not root:
            del holder[key]
        case 1, list(items):
            items.insert(chance.randint(0, len(items)), copy.deepcopy(chance.choice([*items, donor])))
        case 1, dict(fields):
            fields[chance.choice(WORDS)] = donor
        case 2, value:
            holder[key] = [value]
        case 3 | 4 | 5 | 6, str(text) if chance.random() < 0.8:
            holder[key] = changed_text(text, chance, WORDS)
        case _:
            holder[key] = chance.choice([donor, chance.choice(EDGES)])
    mutated = json.dumps(root[0]).encode()
    return mutated if len(mutated) <= most else data


name, *flags = sys.argv[1:]
seeds = yaml.safe_load(Path(__file__).with_name("seeds.yaml").read_text())[name]
VALUES = [holder[key] for holder, key in places(seeds)]
WORDS = [each for each in (*VALUES, *(key for _, key in places(seeds))) if isinstance(each, str)]
corpus = Path(".cache/fuzz", name)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds):
    (corpus / f"seed-{number}").write_text(json.dumps(seed))
atheris.Setup(
    [
        name,
        str(corpus),
        f"-artifact_prefix={corpus}-",
        "-max_len=4096",
        "-len_control=0",
        "-timeout=10",
        *flags,
    ],
    lambda data: TARGETS[name](json.loads(data or "0")),
    custom_mutator=mutate,
    custom_crossover=lambda first, second, most, seed: mutate(first, most, seed),
)
atheris.Fuzz()
