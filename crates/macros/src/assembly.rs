//! What the text of an `asm!` does to memory that threads share.

use proc_macro2::{TokenStream, TokenTree};
use syn::Lit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    Fence,
    /// A locked instruction, which may be on shared memory.
    Atomic,
}

/// Its strings. Each argument is a line of its own, and the parts of a `concat!` are not.
pub fn template(arguments: TokenStream) -> String {
    fn strings(tokens: TokenStream, end: &str) -> String {
        let text = |token| match token {
            TokenTree::Group(group) => strings(group.stream(), "") + end,
            TokenTree::Literal(literal) => match Lit::new(literal) {
                Lit::Str(text) => text.value() + end,
                _ => String::new(),
            },
            _ => String::new(),
        };
        tokens.into_iter().map(text).collect()
    }
    strings(arguments, "\n")
}

pub fn effect_of(template: &str) -> Effect {
    let mut parts = template.split("/*");
    let before = parts.next().unwrap_or_default().to_owned();
    let code = parts
        .fold(before, |code, part| code + part.split_once("*/").map_or("", |(_, after)| after));
    let lines = code.lines().map(|line| {
        line.split("//").next().unwrap_or_default().split('#').next().unwrap_or_default()
    });
    let instructions = lines.flat_map(|line| line.split(';'));
    instructions
        .map(|instruction| effect_of_one(&instruction.to_lowercase()))
        .max()
        .unwrap_or(Effect::None)
}

fn effect_of_one(instruction: &str) -> Effect {
    // A label comes before the first colon, and has no space in it.
    let labelled = instruction.trim().split_once(':').filter(|(label, _)| !label.contains(' '));
    let instruction = labelled.map_or(instruction, |(_, rest)| rest).trim();
    let is_on_own_stack = instruction.contains("[rsp") || instruction.contains("(%rsp)");
    let mut words = instruction.split_whitespace();
    match (words.next(), words.next()) {
        (Some("mfence"), _) => Effect::Fence,
        // These are how a fence is written: nobody shares the top of a stack, or needs an atomic `not`.
        (Some("lock"), next)
            if is_on_own_stack || next.is_some_and(|name| name.starts_with("not")) =>
        {
            Effect::Fence
        }
        (Some("lock"), _) => Effect::Atomic,
        (Some(name), _) if name.starts_with("xchg") && instruction.contains(['[', '(']) => {
            Effect::Atomic
        }
        _ => Effect::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_instruction_counts() {
        for (arguments, effect) in [
            (r#""prefetcht0 [{lock}]", lock = in(reg) lock"#, Effect::None),
            (r##""nop // lock", "nop # lock; mfence", "/* a\n lock */ nop""##, Effect::None),
            (r#""xchg {0:r}, rbx", "lock: nop""#, Effect::None),
            (r#""nop\nmfence""#, Effect::Fence),
            (r#""lock not qword ptr [{0}]""#, Effect::Fence),
            (r#""lock or dword ptr [rsp], 0""#, Effect::Fence),
            (r#""2: LOCK add dword ptr [{}], 1""#, Effect::Atomic),
            (r#""lock; xaddl %eax, (%rdi)""#, Effect::Atomic),
            (r#""mfence", concat!("lock ", "bts [", "{}], 1")"#, Effect::Atomic),
            (r#""xchg dword ptr [{}], eax""#, Effect::Atomic),
        ] {
            assert_eq!(effect_of(&template(arguments.parse().unwrap())), effect, "{arguments}");
        }
    }
}
