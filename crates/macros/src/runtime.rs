//! Rewriting a default `#[tokio::test]`, so that `--multi-thread` can give it workers.
//!
//! tokio's macro ends the test with a statement of this form, which may be in a block:
//!
//! ```text
//! return Builder::new_current_thread().enable_all().build().expect("Failed building the Runtime").block_on(body);
//! ```

use proc_macro2::{Delimiter, Group, TokenStream as Tokens, TokenTree};
use quote::quote;

/// What follows `new_current_thread` up to the body, with no spaces. Any other setting may need one thread.
const DEFAULT: &str = "().enable_all().build().expect(\"FailedbuildingtheRuntime\").block_on";

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(own) if own == word)
}

/// `None` unless the `tokens` end with such a statement, or have a block that does.
pub fn with_choice_of_workers(tokens: Tokens) -> Option<Tokens> {
    let mut tokens = Vec::from_iter(tokens);
    let in_block = |(place, token): (usize, &TokenTree)| match token {
        TokenTree::Group(block)
            if matches!(block.delimiter(), Delimiter::Brace | Delimiter::None) =>
        {
            let mut new = Group::new(block.delimiter(), with_choice_of_workers(block.stream())?);
            new.set_span(block.span());
            Some((place, new))
        }
        _ => None,
    };
    // The test's own body is the block after `async`, and may have another test's in it.
    let is_own = |place: usize| place > 0 && is_word(&tokens[place - 1], "async");
    if let Some((place, block)) =
        tokens.iter().enumerate().rev().filter(|(place, _)| !is_own(*place)).find_map(in_block)
    {
        tokens[place] = block.into();
        return Some(Tokens::from_iter(tokens));
    }
    let start = tokens.iter().rposition(|token| is_word(token, "return"))?;
    let constructor = tokens.iter().rposition(|token| is_word(token, "new_current_thread"))?;
    // The path is followed by the two halves of `::`.
    let (before, [builder @ .., _, _]) = (&tokens[..start], tokens.get(start + 1..constructor)?)
    else {
        return None;
    };
    let [chain @ .., dot, block_on, body, _semicolon] = &tokens[constructor + 1..] else {
        return None;
    };
    let text = String::from_iter(quote!(#(#chain)* #dot #block_on).to_string().split_whitespace());
    let text = text.replace(".start_paused(false)", "");
    let (builder, settings) = (quote!(#(#builder)*), chain.get(1..).filter(|_| text == DEFAULT)?);
    // An inherent function comes before a trait's, so these stand in only where this tokio has none.
    Some(quote! {
        #(#before)*
        use ::__selvedge::__support::runtime as __selvedge_runtime;
        trait __SelvedgeWorkers {
            fn new_multi_thread() -> #builder {
                __selvedge_runtime::lacks_workers();
                #builder::new_current_thread()
            }
        }
        impl __SelvedgeWorkers for #builder {}
        let mut __selvedge_builder = match __selvedge_runtime::wants_workers() {
            true => #builder::new_multi_thread(),
            false => #builder::new_current_thread(),
        };
        let __selvedge_tokio = __selvedge_builder.worker_threads(2) #(#settings)*;
        let __selvedge_count = || {
            trait __SelvedgeMetrics {
                fn metrics(&self) {}
                fn num_alive_tasks(&self) -> usize { 0 }
            }
            impl<T> __SelvedgeMetrics for T {}
            __selvedge_tokio.metrics().num_alive_tasks()
        };
        return __selvedge_tokio #dot #block_on(__selvedge_runtime::watching_tasks(#body, __selvedge_count));
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_runtime_with_no_setting_is_rewritten() {
        let is_rewritten = |path: Tokens, setting: Tokens| {
            let statement = quote!(return #path #setting.enable_all().build().expect("Failed building the Runtime").block_on(body););
            with_choice_of_workers(
                quote!(fn test() { let body = async {}; { #statement } { panic!() } }),
            )
            .is_some()
        };
        assert!(is_rewritten(quote!(Builder::new_current_thread()), quote!()));
        assert!(is_rewritten(quote!(tokio::runtime::Builder::new_current_thread()), quote!()));
        assert!(!is_rewritten(quote!(Builder::new_current_thread()), quote!(.start_paused(true))));
        assert!(!is_rewritten(quote!(Builder::new_multi_thread()), quote!()));
    }
}
