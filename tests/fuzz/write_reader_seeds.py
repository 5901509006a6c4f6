"""Writes the seeds of reader_fuzzer.c, from the tests' programs, into a folder for each reader."""

import io
import sys
import warnings
from pathlib import Path

import torch

TESTS = Path(__file__).parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "archives")]

import archive_files as files  # noqa: E402
from test_conformance import CASES  # noqa: E402
from test_zip import REZIPPED  # noqa: E402

MOST_BYTES = 16384


def exported():
    file, batch = io.BytesIO(), torch.ones(2, 3)
    sizes = [{0: torch.export.Dim("batch")}]
    torch.export.save(torch.export.export(files.Encoder(), (batch,), dynamic_shapes=sizes), file)
    return file.getvalue()


def archives():
    yield "model", files.saved(files.Model(), files.EXTRA_FILES)
    yield "exported", exported()
    for case in CASES:
        try:
            yield case.name, files.saved(case.scripted())
        except RuntimeError:  # PyTorch cannot save all that it can script
            continue


def seeds():
    for index, (name, contents) in enumerate(archives()):
        records = files.records_of(contents)
        if index < 3:
            yield "zip", name, files.without_checksums(contents)
        if name == "model":
            for way, rezip in REZIPPED.items():
                yield "zip", f"{name}-{way}", files.without_checksums(rezip(records))
        for number, record in enumerate(key for key in records if key.endswith("pkl")):
            yield "pickle", f"{name}-{number}", records[record]
        # The debug records are larger than the code, and would draw most of the mutations.
        kept = [key for key in records if index % 8 == 0 or not key.endswith(".debug_pkl")]
        yield "source", name, b"".join(b"\n#@ %s\n%s" % (k.encode(), records[k]) for k in kept)


def main(folder):
    warnings.simplefilter("ignore")
    for reader, name, contents in seeds():
        if len(contents) <= MOST_BYTES:
            (folder / reader).mkdir(parents=True, exist_ok=True)
            (folder / reader / name).write_bytes(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
