"""Run the commands shown in the docs, and compare what they print.

A `console` block holds commands, each after "$ ", with the lines that they must
print. "..." stands for any lines, and a command that ends in "# fails" must.
Rust blocks are doctests; `sh` blocks are run by .ci/run itself, or take too long.

It uses the command and the examples that `cargo test --workspace --all-features` has built.
"""

import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = re.compile(r"cargo run -q(?: --features (?P<feature>\w+))? --example (?P<name>\w+)(?: --)?")
MANIFEST = tomllib.loads((ROOT / "Cargo.toml").read_text())


def built(call: re.Match[str]) -> str:
    """The example's executable, or a failure if cargo would refuse the call."""
    examples = (example for example in MANIFEST["example"] if example["name"] == call["name"])
    needed = {feature for example in examples for feature in example["required-features"]}
    given = {call["feature"], *MANIFEST["features"].get(call["feature"], [])}
    return f"target/debug/examples/{call['name']}" if needed <= given else "false"


def sessions(page: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each command on a page, with its expected lines."""
    for block in re.findall(r"^```console\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        for session in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *expected = session.rstrip().split("\n")
            yield command, expected


def objection(command: str, expected: list[str]) -> str | None:
    result = subprocess.run(
        ["bash", "-c", 'PATH="$PWD/target/debug:$PATH"\n' + EXAMPLE.sub(built, command)],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    lines = (r"(.*\n)*?" if line == "..." else re.escape(line) + r" *\n" for line in expected)
    if (result.returncode != 0) != command.endswith("# fails"):
        return f"exit code {result.returncode}:\n{result.stdout}"
    if not re.search("^" + "".join(lines), result.stdout, re.MULTILINE):
        return f"printed something else:\n{result.stdout}"
    return None


def main() -> int:
    failed = passed = 0
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for command, expected in sessions(page):
            if problem := objection(command, expected):
                print(f"{page.name}: $ {command}\n{problem}")
            failed, passed = failed + bool(problem), passed + (not problem)
    model = (ROOT / "examples/first_model.rs").read_text()
    if model not in (ROOT / "README.md").read_text():
        print("README.md no longer shows examples/first_model.rs")
        failed += 1
    print(f"docs: {passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
