//! The symbol table, with each name as the path that a user would write.

use std::ops::Range;

use addr2line::gimli::DW_LANG_Rust;
use elf::ElfBytes;

/// The functions and statics of an executable, in order of address.
pub fn names(bytes: &[u8]) -> Vec<(Range<usize>, String)> {
    let file = ElfBytes::<elf::endian::LittleEndian>::minimal_parse(bytes).ok();
    let Some((symbols, strings)) = file.and_then(|file| file.symbol_table().ok()?) else {
        return Vec::new();
    };
    let named = symbols.iter().filter(|symbol| symbol.st_size > 0).filter_map(|symbol| {
        let (name, start) = (strings.get(symbol.st_name as usize).ok()?, symbol.st_value as usize);
        let name = addr2line::demangle(name, DW_LANG_Rust)
            .map_or(name.to_owned(), |name| plain_path(&name));
        Some((start..start + symbol.st_size as usize, name))
    });
    let mut names = Vec::from_iter(named);
    names.sort_by_key(|(addresses, _)| addresses.start);
    names
}

/// It has no generic arguments, and a closure has its function's. A trait's method is under its type,
/// or under the trait if the type has no path.
pub(crate) fn plain_path(name: &str) -> String {
    // The text that is in no brackets, and the text that is only in the first ones.
    let (mut outside, mut inside, mut depth) = (String::new(), String::new(), 0usize);
    for letter in name.replace("->", "").chars() {
        match (letter, depth) {
            ('<', _) => depth += 1,
            ('>', _) => depth = depth.saturating_sub(1),
            (_, 0) => outside.push(letter),
            (_, 1) if outside.is_empty() => inside.push(letter),
            _ => {}
        }
    }
    let is_part = |letter: char| letter.is_alphanumeric() || "_:".contains(letter);
    let owner = inside.split(|letter| !is_part(letter)).find(|word| word.contains("::"));
    // Only core has methods on a type with no path.
    let path = owner.unwrap_or(if inside.is_empty() { "" } else { "core" }).to_owned() + &outside;
    let parts = path.split("::").filter(|part| !part.is_empty() && !part.starts_with('{'));
    Vec::from_iter(parts).join("::")
}

#[cfg(test)]
mod tests {
    use super::plain_path;

    #[test]
    fn a_path_is_what_a_user_would_write() {
        for (name, path) in [
            ("a::b::f::{{closure}}", "a::b::f"),
            ("a::T<X,b::Y<Z>>::f", "a::T::f"),
            ("<a::T<fn() -> u8> as core::ops::Drop>::drop", "a::T::drop"),
            ("<&mut a::T as b::Trait>::f", "a::T::f"),
            ("<T as b::Trait<c::U>>::f", "b::Trait::f"),
            ("a::<impl b::Trait for c::T>::f", "a::f"),
            ("<a::T<u8>>::f::<b::U>::{closure#0}", "a::T::f"),
            ("<*mut u8>::write", "core::write"),
        ] {
            assert_eq!(plain_path(name), path);
        }
    }
}
