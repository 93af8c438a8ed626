"""Names what one API has and another lacks, from rustdoc's HTML for each.

    compare_api.py [--names] EXPECTED_FOLDER ACTUAL_FOLDER

Signatures are compared too, unless --names is given. Unstable items are left out.
Rustdoc's JSON would need a nightly compiler.
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# No program can name these, or depend on them. The methods of `StdioExt` are all unstable.
IGNORED_TRAITS = re.compile(
    r"\b(Allocator|Drop|Freeze|UnsafeUnpin|StructuralPartialEq|CoerceUnsized|DispatchFromDyn|DerefPure|PinCoerceUnsized|UseCloned|CloneFromCell|AtomicPrimitive|Sealed|StdioExt)\b"
)
HEADER = re.compile(r'(?P<id>[^"]+)".*?class="code-header">(?P<text>.*?)</h[34]>', re.DOTALL)
DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>(.{0,300})', re.DOTALL)
# What follows is inherited, or belongs to other types.
INHERITED = re.compile(
    r'<h2 id="(deref-methods[^"]*|blanket-implementations)".*?(?=<h2 id="[a-z-]+" class="section-header"|$)',
    re.DOTALL,
)


def text_of(markup: str) -> str:
    spaced = markup.replace('<div class="where">', " ")
    return " ".join(html.unescape(re.sub(r"<summary.*?</summary>|<[^>]+>", "", spaced)).split())


def is_unstable(markup: str) -> bool:
    return 'class="stab unstable"' in markup


def signature(header: str, by_name: bool) -> Iterator[str]:
    """`const` may be added to a function, so it is a fact of its own."""
    name = re.search(r"\bfn (\w+)", header)
    if name and "const fn" in header:
        yield f"{name[1]} is const"
    if name and by_name:
        yield f"{'unsafe ' if 'unsafe fn' in header else ''}fn {name[1]}"
    elif not by_name:
        yield header.replace("const fn", "fn")


def facts_of_page(page: str, by_name: bool) -> Iterator[str]:
    declaration = DECLARATION.search(page)
    if not declaration or is_unstable(declaration[2]):
        return
    yield "exists"
    declared = text_of(declaration[1])
    # Such a type may gain fields or variants.
    if not re.search(r"non_exhaustive|private fields", declared) and "pub trait" not in declared:
        yield from signature(declared, by_name)
    yield from (f"field {name}" for name in re.findall(r'id="structfield\.(\w+)"', page))
    is_inherent = True
    for section in INHERITED.sub("", page).split('<section id="')[2:]:
        member = HEADER.match(section)
        if not member:
            continue
        header, kind = text_of(member["text"]), re.split(r"[-.]", member["id"])[0]
        if kind == "impl":
            is_inherent = "-for-" not in member["id"]
            # A trait's page gives an implementor's path only while another shares its name.
            # The type's own page tells the two apart.
            header = re.sub(r" for (\w+::)+", " for ", header)
            trait = re.split("-for-|%3C", member["id"][5:])[0]
            if not (is_inherent or IGNORED_TRAITS.search(trait) or re.search(r"(impl|>) !", header)):
                # Bounds that no program can name may change, but the impl must stay.
                yield f"impl {trait}" if by_name or IGNORED_TRAITS.search(header) else header
        elif is_inherent and not is_unstable(section):
            yield from (
                signature(header, by_name) if "method" in kind or not by_name else [member["id"]]
            )


def facts(folder: Path, by_name: bool) -> set[tuple[str, str]]:
    found = set()
    for path in folder.rglob("*.*.html"):
        item = "::".join([*path.parent.relative_to(folder).parts, path.name.split(".")[1]])
        found |= {(item, fact) for fact in facts_of_page(path.read_text(), by_name)}
    return found


def widened(fact: str) -> str:
    """An impl that has lost its `where` clause still serves every program."""
    return fact.split(" where ")[0] if fact.startswith("impl") else fact


def asks_less(new: str, old: str) -> bool:
    """Whether both implement `Sync`, and `new` differs only in not requiring `Send`."""

    def bounds(fact: str) -> set[str]:
        return set(re.findall(r"\?Sized|\b(?:Send|Sync)\b(?! for)", fact))

    return all(" Sync for " in fact for fact in (new, old)) and bounds(new) == bounds(old) - {"Send"}


def holds(item: str, fact: str, actual: set[tuple[str, str]]) -> bool:
    return (item, widened(fact)) in actual or any(own == item and asks_less(new, fact) for own, new in actual)


def main() -> int:
    by_name = "--names" in sys.argv
    expected, actual = (facts(Path(word), by_name) for word in sys.argv[1:] if word != "--names")
    if not expected:
        print("the expected API is empty, so rustdoc's pages were not understood")
        return 2
    missing = [(item, fact) for item, fact in expected - actual if not holds(item, fact, actual)]
    for item, fact in sorted(missing):
        print(f"missing from {item}: {fact}")
    print(f"{len(expected) - len(missing)} of {len(expected)} facts hold")
    return int(bool(missing))


if __name__ == "__main__":
    sys.exit(main())
