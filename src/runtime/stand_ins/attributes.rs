//! The macros that the stand-ins export in place of std's.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Those that libtest reads. Any other may be a macro that changes the test's body.
const FOR_LIBTEST: [&str; 2] = ["ignore", "should_panic"];

fn code(text: &str) -> TokenStream {
    text.parse().expect("the expansion is valid")
}

fn group(delimiter: Delimiter, inside: TokenStream) -> TokenStream {
    TokenTree::from(Group::new(delimiter, inside)).into()
}

/// Without the invisible groups in which `macro_rules!` wraps its fragments.
fn flat(stream: TokenStream) -> Vec<TokenTree> {
    let open = |token| match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => flat(group.stream()),
        token => vec![token],
    };
    stream.into_iter().flat_map(open).collect()
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident.to_string() == word)
}

/// What `should_panic`, `should_panic = "…"` or `should_panic(expected = "…")` expects.
fn expected_panic(attribute: &[TokenTree]) -> TokenStream {
    let text = match attribute {
        [_, TokenTree::Group(list)] => flat(list.stream()).into_iter().skip(2).collect(),
        [_, _, text @ ..] => text.iter().cloned().collect(),
        _ => code("\"\""),
    };
    [code("::core::__selvedge::Expected::Panic"), group(Delimiter::Parenthesis, text)]
        .into_iter()
        .collect()
}

/// Moves the function inside a real test of the same name, which hands it to the runtime.
#[proc_macro_attribute]
pub fn test(_: TokenStream, item: TokenStream) -> TokenStream {
    let tokens = flat(item);
    let real_test = code("#[::core::__selvedge::real_test]");
    let Some(keyword) = tokens.iter().position(|token| is_word(token, "fn")) else {
        // The compiler has the right words for this mistake.
        return real_test.into_iter().chain(tokens).collect();
    };
    let (mut outer, mut inner) = (real_test, TokenStream::new());
    let (mut rest, mut expected) = (&tokens[..], code("::core::__selvedge::Expected::Success"));
    while let [hash @ TokenTree::Punct(_), attribute @ TokenTree::Group(brackets), after @ ..] =
        rest
    {
        let words = flat(brackets.stream());
        let is_named = |name: &str| words.first().is_some_and(|word| is_word(word, name));
        if is_named("should_panic") {
            expected = expected_panic(&words);
        }
        let place = if FOR_LIBTEST.into_iter().any(is_named) { &mut outer } else { &mut inner };
        place.extend([hash.clone(), attribute.clone()]);
        rest = after;
    }
    inner.extend(rest.iter().cloned());

    let name = tokens[keyword + 1].clone().into();
    let arguments = [code("||"), name, code("(),"), expected].into_iter().collect();
    inner.extend([code("::core::__selvedge::run_test"), group(Delimiter::Parenthesis, arguments)]);

    let is_parameters = |token: &&TokenTree| matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Parenthesis);
    let visibility = rest.iter().take_while(|token| is_word(token, "pub") || is_parameters(token));
    let result =
        tokens[keyword..tokens.len() - 1].iter().skip_while(|token| !is_parameters(token)).skip(1);
    outer.extend(visibility.chain(&tokens[keyword..keyword + 2]).cloned());
    outer.extend(code("()"));
    outer.extend(result.cloned());
    outer.extend(group(Delimiter::Brace, inner));
    outer
}

/// Registers the allocator with the runtime, which has the global one, before `main`.
#[proc_macro_attribute]
pub fn global_allocator(_: TokenStream, mut item: TokenStream) -> TokenStream {
    let name = flat(item.clone()).into_iter().skip_while(|token| !is_word(token, "static")).nth(1);
    let reference = code("&").into_iter().chain(name).collect();
    let call =
        [code("::core::__selvedge::set_users_allocator"), group(Delimiter::Parenthesis, reference)];
    let registration = [
        code(
            r#"#[used] #[unsafe(link_section = ".init_array")] static __SELVEDGE_AT_START: extern "C" fn() = __selvedge_register;"#,
        ),
        code(r#"extern "C" fn __selvedge_register()"#),
        group(Delimiter::Brace, call.into_iter().collect()),
    ];
    item.extend([
        code("const _: () ="),
        group(Delimiter::Brace, registration.into_iter().collect()),
        code(";"),
    ]);
    item
}

/// `core::arch::asm!`. The model takes a locked instruction, or `mfence`, as a `SeqCst` fence.
#[proc_macro]
pub fn asm(arguments: TokenStream) -> TokenStream {
    let text = arguments.to_string();
    let mut words = text.split(|letter: char| !letter.is_alphanumeric());
    let is_fence = words.any(|word| ["lock", "mfence", "xchg"].contains(&word));
    let real: TokenStream =
        [code("::core::__selvedge::real_asm!"), group(Delimiter::Parenthesis, arguments)]
            .into_iter()
            .collect();
    if !is_fence {
        return real;
    }
    let fence = code("::core::__selvedge::full_fence();");
    group(Delimiter::Brace, [fence.clone(), real, code(";"), fence].into_iter().collect())
}
