"""Run the manual's examples, and follow its links. With arguments, take only those pages.

Each fenced block is checked, by its language:

- `console`: commands after "$ ", each with lines that it must print. A line "..." stands for any
  lines, and "..." within a line for any text. A command that ends in "# fails" must fail, as a test does.
- `rust,ignore` or `yaml`, whose first line is a comment with a path: that file is written. Each
  `run:` step of a workflow is then run.
- `toml`, with such a comment: it is added to the end of that file.
- `diff`: it is applied.
- `rust`: src/lib.rs must include the page as a doctest.
- `sh`: these take long, so each line must be in a script of .ci/, which runs it.
- `text` and `mermaid` are only pictures.

A page's commands run in the repository. If one of them is `cargo new`, they run in an empty folder beside
it. They use the command and the examples that `cargo test --workspace --all-features` has built.
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^```(\S*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
EXAMPLE = re.compile(r"cargo run -q(?: --features (?P<feature>\w+))? --example (?P<name>\w+)(?: --)?")
MANIFEST = tomllib.loads((ROOT / "Cargo.toml").read_text())
# The page that must name each of a command's flags.
FLAGS = {
    "docs/reference/selvedge-test.md": ["test"],
    "docs/models/ci.md": ["check"],
    "docs/pipeline/records.md": ["records verify", "records cat", "records stats"],
}
# The README shows these files whole. .ci/try-readme runs the first.
SHOWN = ["examples/double_free/src/lib.rs", "examples/first_model.rs"]
TIMEOUT_SECONDS = 900


def built(call: re.Match[str]) -> str:
    """The example's executable, or a failure if cargo would refuse the call."""
    examples = (example for example in MANIFEST["example"] if example["name"] == call["name"])
    needed = {feature for example in examples for feature in example["required-features"]}
    given = {call["feature"], *MANIFEST["features"].get(call["feature"], [])}
    return f"target/debug/examples/{call['name']}" if needed <= given else "exit 9;"


class Shell:
    """Runs one page's commands, as a reader would with the default settings."""

    def __init__(self, scratch: Path, is_in_repository: bool) -> None:
        (scratch / "selvedge").symlink_to(ROOT)
        self.folder = ROOT if is_in_repository else scratch
        self.last_folder = scratch / "last-folder"
        own = ("CARGO_PROFILE_", "CARGO_TARGET_DIR", "GITHUB_", "SELVEDGE_")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(own)} | {
            "PATH": f"{ROOT}/target/debug:{os.environ['PATH']}",
            "SELVEDGE_CACHE": f"{ROOT}/target/tmp/unmodified/cache",
            "GITHUB_STEP_SUMMARY": f"{scratch}/summary.md",
            "LAST_FOLDER": str(self.last_folder),
        }

    def output(self, command: str, given: str = "") -> tuple[int, str]:
        result = subprocess.run(
            ["bash", "-c", "trap 'pwd >\"$LAST_FOLDER\"' EXIT\n" + EXAMPLE.sub(built, command)],
            cwd=self.folder,
            env=self.environment,
            input=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        self.folder = Path(self.last_folder.read_text().strip())
        return result.returncode, result.stdout

    def run(self, command: str, *expected: str, given: str = "") -> Iterator[str]:
        status, output = self.output(command, given)
        texts = (".*".join(map(re.escape, line.split("..."))) + r" *\n" for line in expected)
        lines = (r"(.*\n)*?" if line == "..." else text for line, text in zip(expected, texts))
        allowed = {1, 101} if command.endswith("# fails") else {0}
        if status not in allowed:
            yield f"$ {command}\nexit code {status}:\n{output}"
        elif not re.search("^" + "".join(lines), output, re.MULTILINE):
            yield f"$ {command}\nprinted something else:\n{output}"


def check_block(page: Path, shell: Shell, language: str, text: str) -> Iterator[str]:
    named = re.match(r"(?://|#) (\S+)\n", text)
    match language:
        case "console":
            for session in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                yield from shell.run(*session.rstrip().split("\n"))
        case "rust,ignore" | "yaml" if named and shell.folder != ROOT:
            yield from shell.run(f"mkdir -p $(dirname {named[1]}) && cat >{named[1]}", given=text)
            for step in re.findall(r"^ *- run: (.*)", text, re.MULTILINE):
                yield from shell.run(step)
        case "toml" if named and shell.folder != ROOT:
            yield from shell.run(f"cat >>{named[1]} && cargo metadata --no-deps", given=text)
        case "diff" if shell.folder != ROOT:
            yield from shell.run("patch --strip=0 --fuzz=0", given=text)
        case "rust" | "rust,should_panic":
            if f'include_str!("../{page}")' not in (ROOT / "src/lib.rs").read_text():
                yield "src/lib.rs does not include it as a doctest"
        case "sh":
            yield from check_scripted(text)
        case "rust,ignore" if text in [(ROOT / name).read_text() for name in SHOWN]:
            pass
        case "text" | "mermaid":
            pass
        case _:
            yield f"nothing runs this block:\n{text}"


def check_scripted(commands: str) -> Iterator[str]:
    # .ci/try-readme runs the README's first block of this kind.
    readme = BLOCK.findall((ROOT / "README.md").read_text())
    first = next(text for language, text in readme if language == "sh")
    scripts = first + "".join((ROOT / ".ci" / name).read_text() for name in ("run", "deep"))
    for line in commands.splitlines():
        if not line.startswith("# ") and not re.search(re.escape(line) + "$", scripts, re.MULTILINE):
            yield f"no script of .ci/ runs: {line}"


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def check_page(page: Path) -> Iterator[str]:
    text = (ROOT / page).read_text()
    for target, anchor in links(ROOT / page):
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"a link leads nowhere: {os.path.relpath(target, ROOT)}#{anchor}"
    indexed = {target for target, _ in links(ROOT / "docs/README.md")}
    if len(page.parts) > 2 and ROOT / page not in indexed:
        yield "docs/README.md does not list it"
    if page == Path("README.md"):
        yield from (f"it no longer shows {name}" for name in SHOWN if (ROOT / name).read_text() not in text)

    with tempfile.TemporaryDirectory() as scratch:
        shell = Shell(Path(scratch), is_in_repository="$ cargo new" not in text)
        for command in FLAGS.get(str(page), []):
            flags = set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", shell.output(f"selvedge {command} -h")[1], re.MULTILINE))
            yield from (f"it does not name {flag}" for flag in flags - {"--help"} if flag not in text)
        for language, block in BLOCK.findall(text):
            yield from check_block(page, shell, language, block)


def main() -> int:
    every = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    pages = sorted(page.resolve().relative_to(ROOT) for page in [*map(Path, sys.argv[1:])] or every)
    failed = 0
    for page in pages:
        problems = list(check_page(page))
        failed += bool(problems)
        for problem in problems:
            print(f"{page}: {problem}", flush=True)
    print(f"pages of the manual: {len(pages) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
