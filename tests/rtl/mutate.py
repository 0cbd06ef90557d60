"""Copies a design with its mutants built in: mutate.py MUTANTS ROLE FOLDER SOURCE...

Each mutant becomes a choice within one line, so a single build holds them all, and with none
chosen it has the behaviour and the line numbers of the original.
"""

import sys
import tomllib
from pathlib import Path


def main() -> None:
    table, role, folder, *sources = sys.argv[1:]
    mutants = tomllib.loads(Path(table).read_text())[role]
    texts = {Path(source).name: Path(source).read_text() for source in sources}
    for name, mutant in mutants.items():
        file, right, wrong = mutant["file"], mutant["right"], mutant["wrong"]
        if (count := texts[file].count(right)) != 1:
            sys.exit(f"{table}: {name}: {file} holds '{right}' {count} times; expected once")
        texts[file] = texts[file].replace(right, f"(mutant_pkg::{name} ? ({wrong}) : ({right}))")
    switches = "".join(f'  bit {name} = $test$plusargs("{name}") != 0;\n' for name in mutants)
    texts["mutant_pkg.sv"] = f"package mutant_pkg;\n{switches}endpackage\n"
    Path(folder).mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        (Path(folder) / file).write_text(text)


if __name__ == "__main__":
    main()
