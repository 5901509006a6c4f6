"""Writes reader_fuzzer.c's seeds for JSON and for exported programs, from the tests' programs."""

import json
import sys
import warnings
from pathlib import Path

TESTS = Path(__file__).parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "export")]

from archive_files import records_of  # noqa: E402
from exporting import export, saved  # noqa: E402
from test_export_catalogue import CASES  # noqa: E402

MOST_BYTES = 16384
# These are most of a program's text, and would draw most of the mutations.
UNREAD = ("from_node", "torch_fn", "source_fn_stack", "hint", "device", "requires_grad", "kind")


def compact(text):
    def without_unread(members):
        return {key: value for key, value in members.items() if key not in UNREAD}

    return json.dumps(json.loads(text, object_hook=without_unread), separators=",:").encode()


def seeds():
    for name, case in CASES.items():
        if "file" in case.skips:
            continue
        program = export(case.module(), case.calls(), **case.options)
        forms = {"exported": program}
        if "core" not in case.skips:
            forms["core"] = program.run_decompositions()
        for stage, form in forms.items():
            records = {
                key: compact(content) if key.endswith(".json") else content
                for key, content in records_of(saved(form)).items()
                if "sample_inputs" not in key
            }
            text = b"".join(b"\n#@ %s\n%s" % (key.encode(), records[key]) for key in records)
            yield "export", f"{name}-{stage}", text
        yield "json", name, records["models/model.json"]


def main(folder):
    warnings.simplefilter("ignore")
    for reader, name, contents in seeds():
        if len(contents) <= MOST_BYTES:
            (folder / reader).mkdir(parents=True, exist_ok=True)
            (folder / reader / name).write_bytes(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
