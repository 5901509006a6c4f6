"""Whatever is done to a file, loading gives a module or one of our errors, and leaks nothing.

`make fuzz-readers` looks further, and under the sanitizers.
"""

import contextlib
import random
import re

import pytest
from archive_files import EXTRA_FILES, Model, load, records_of, saved, without_checksums, zipped

import tvmlite
from tvmlite import _core

TRIALS = 400


def change_bytes(rng, contents):
    changed = bytearray(contents)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(changed))
        changed[at] = rng.choice(
            [0, 0xFF, rng.randrange(256), changed[at] ^ 1, rng.choice(changed)]
        )
    return bytes(changed)


def change_words(rng, contents):
    words = re.findall(rb"\w+|\n *|.", contents)
    at = rng.randrange(len(words))
    words[at : at + rng.randrange(3)] = rng.choices(words, k=rng.randrange(3))
    return b"".join(words)


def changing_records(ending, change):
    def mutate(rng, contents):
        records = records_of(contents)
        name = rng.choice([name for name in records if name.endswith(ending)])
        return zipped(records | {name: change(rng, records[name])})

    return mutate


def change_zip(rng, contents):
    """Most of its structure is in the directory."""
    contents = without_checksums(contents)
    start = rng.choice([0, contents.index(b"PK\1\2"), len(contents) - 100])
    return contents[:start] + change_bytes(rng, contents[start:])


MUTATIONS = {
    "zip": change_zip,
    "pickle": changing_records("pkl", change_bytes),
    "source": changing_records(".py", change_words),
}


@pytest.mark.filterwarnings("ignore:the model is in training mode")
@pytest.mark.parametrize("mutate", MUTATIONS.values(), ids=MUTATIONS)
def test_a_changed_file_loads_or_is_refused(mutate):
    rng, original = random.Random(0), saved(Model(), EXTRA_FILES)
    load(original)
    live, loaded = _core.live_allocation_count(), 0
    for _ in range(TRIALS):
        with contextlib.suppress(tvmlite.FormatError, tvmlite.UnsupportedError):
            load(mutate(rng, original))
            loaded += 1
    assert 0 < loaded < TRIALS
    assert _core.live_allocation_count() <= live
