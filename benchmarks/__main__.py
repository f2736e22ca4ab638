"""python -m benchmarks COMMAND [--help]

Run it from the repository's root, after `pip install -e '.[benchmark]'`. Whatever uses public data
needs DRIFTSIEVE_DATA, the folder that holds it.
"""

import ast
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.timing.command import speed, summary

TIMING = {"speed": speed, "summary": summary}
STUDIES = {
    path.stem.replace("_", "-"): path
    for path in sorted(Path(__file__).with_name("studies").glob("[a-z]*.py"))
}


def usage():
    """A study's purpose is read from its file, since importing it may need a peer."""
    purposes = {name: command.__doc__ for name, command in TIMING.items()}
    for name, path in STUDIES.items():
        purposes[name] = ast.get_docstring(ast.parse(path.read_bytes())).splitlines()[0]
    return "\n".join([__doc__, *(f"  {name:17}{text}" for name, text in purposes.items())])


def main(name="--list", *arguments):
    if name in TIMING:
        return TIMING[name](arguments)
    if name in STUDIES:
        from benchmarks.studies import run

        return run(name, import_module(f"benchmarks.studies.{STUDIES[name].stem}"), arguments)
    if name not in ("--list", "--help", "-h"):
        return f"there is no command {name!r}\n\n{usage()}"
    print(usage())
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
