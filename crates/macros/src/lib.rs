//! The macros that the stand-ins export in place of std's.
//!
//! Only the heads of items are parsed. Their bodies pass through as tokens, so any syntax that the
//! compiler accepts is accepted here.

mod assembly;
mod runtime;

use proc_macro::TokenStream;
use proc_macro2::{Span, TokenStream as Tokens, TokenTree};
use quote::{quote, quote_spanned, ToTokens};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Ident, Meta, MetaNameValue, Token, Visibility};

use assembly::Effect;

/// A function with no arguments.
struct Test {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    name: Ident,
    /// From its ABI or `fn` to just before its body. A test cannot stay `const`.
    head: Tokens,
    inner_attributes: Vec<Attribute>,
    statements: Tokens,
    braces: Span,
}

impl Parse for Test {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (attributes, visibility) = (Attribute::parse_outer(input)?, input.parse()?);
        input.parse::<Option<Token![const]>>()?;
        let mut head = Vec::from_iter(input.fork().parse::<Tokens>()?);
        // A keyword of a later edition is a name in an earlier one.
        let (_, _, name, _): (Option<syn::Abi>, Token![fn], _, Tokens) =
            (input.parse()?, input.parse()?, Ident::parse_any(input)?, input.parse()?);
        let Some(TokenTree::Group(body)) = head.pop() else {
            return Err(input.error("it has no body"));
        };
        // A macro's `$body:block` comes wrapped in a group that has no delimiters.
        let parts = |input: ParseStream<'_>| {
            let inside;
            syn::braced!(inside in input);
            Ok((Attribute::parse_inner(&inside)?, inside.parse()?))
        };
        let (inner_attributes, statements) = parts.parse2(body.to_token_stream())?;
        let head = head.into_iter().collect();
        Ok(Self {
            attributes,
            visibility,
            name,
            head,
            inner_attributes,
            statements,
            braces: body.span(),
        })
    }
}

/// What `should_panic`, `should_panic = "…"` or `should_panic(expected = "…")` expects.
fn expected_text(attribute: &Attribute) -> syn::Result<Tokens> {
    Ok(match &attribute.meta {
        Meta::Path(_) => quote!(""),
        Meta::NameValue(pair) => pair.value.to_token_stream(),
        Meta::List(list) => {
            let pairs = Punctuated::<MetaNameValue, Token![,]>::parse_terminated;
            list.parse_args_with(pairs)?.first().map(|pair| &pair.value).to_token_stream()
        }
    })
}

/// A real test, whose last attribute is [`entry`]. Any other may be a macro that wraps the test's body,
/// and all of that is to run in the model.
#[proc_macro_attribute]
pub fn test(_: TokenStream, item: TokenStream) -> TokenStream {
    let expand = |input: ParseStream<'_>| {
        let (attributes, rest) = (Attribute::parse_outer(input)?, input.parse::<Tokens>()?);
        let inner =
            syn::parse::<Test>(item.clone()).map(|test| test.inner_attributes).unwrap_or_default();
        let expected =
            match attributes.iter().chain(&inner).find(|own| own.path().is_ident("should_panic")) {
                Some(attribute) => expected_text(attribute).map(|text| quote!(Panic(#text)))?,
                None => quote!(Success),
            };
        // tokio's macro gives this attribute the place of its own, where a test may have asked for one thread.
        let has_flavor =
            Span::call_site().source_text().is_some_and(|text| text.contains("flavor"));
        let rest = (!has_flavor)
            .then(|| runtime::with_choice_of_workers(rest.clone()))
            .flatten()
            .unwrap_or(rest);
        Ok(quote!(#(#attributes)* #[::__selvedge::__support::entry(#expected)] #rest))
    };
    // The compiler has the right words for an item that is no test.
    let item = expand.parse(item.clone()).unwrap_or_else(|_| item.into());
    quote!(#[::__selvedge::__support::real_test] #item).into()
}

/// Registers a test with the host, and has its function begin by entering that. It keeps its own name and path.
#[proc_macro_attribute]
pub fn entry(expected: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(Test { attributes, visibility, name, head, inner_attributes, statements, braces }) =
        syn::parse(item.clone())
    else {
        return item;
    };
    // In a block of their own, the test's items cannot hide its name.
    let (expected, body) = (Tokens::from(expected), quote_spanned!(braces=> { #statements }));
    let text = name.to_string();
    let expanded = quote! {
        #(#attributes)*
        #visibility #head {
            #(#inner_attributes)*
            {
                static __SELVEDGE_TEST: ::__selvedge::__support::Test = ::__selvedge::__support::Test {
                    module: ::__selvedge::module_path!(),
                    name: #text,
                    function: || ::__selvedge::__support::report(#name()),
                    expected: ::__selvedge::__support::Expected::#expected,
                };
                #[used]
                #[unsafe(link_section = ".init_array")]
                static __SELVEDGE_AT_START: extern "C" fn() = __selvedge_register;
                extern "C" fn __selvedge_register() {
                    __SELVEDGE_TEST.register()
                }
                ::__selvedge::__support::enter(&__SELVEDGE_TEST);
            }
            #body
        }
    };
    expanded.into()
}

struct Static(Ident);

impl Parse for Static {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        Attribute::parse_outer(input)?;
        let (_, _, name, _): (Visibility, Token![static], _, Tokens) =
            (input.parse()?, input.parse()?, Ident::parse_any(input)?, input.parse()?);
        Ok(Self(name))
    }
}

/// Registers the allocator with the host, which has the global one, before `main`.
#[proc_macro_attribute]
pub fn global_allocator(_: TokenStream, item: TokenStream) -> TokenStream {
    let item = Tokens::from(item);
    let registration =
        syn::parse2(item.clone()).map_or_else(syn::Error::into_compile_error, |Static(name)| {
            quote! {
                const _: () = {
                    #[used]
                    #[unsafe(link_section = ".init_array")]
                    static __SELVEDGE_AT_START: extern "C" fn() = __selvedge_register;
                    extern "C" fn __selvedge_register() {
                        ::__selvedge::__support::set_users_allocator(&#name)
                    }
                };
            }
        });
    quote!(#item #registration).into()
}

/// `core::arch::asm!`. It tells the model of a fence, or of a locked instruction.
#[proc_macro]
pub fn asm(arguments: TokenStream) -> TokenStream {
    let arguments = Tokens::from(arguments);
    let real = quote!(::__selvedge::__support::real_asm!(#arguments));
    let call = match assembly::effect_of(&assembly::template(arguments)) {
        Effect::None => return real.into(),
        Effect::Fence => quote!(::__selvedge::__support::full_fence()),
        Effect::Atomic => quote!(::__selvedge::__support::around_locked_instruction()),
    };
    quote!({ #call; #real; #call; }).into()
}
