//! The macros that the stand-ins export in place of std's.
//!
//! Only the heads of items are parsed. Their bodies pass through as tokens, so any syntax that the
//! compiler accepts is accepted here.

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::{quote, ToTokens};
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Attribute, Ident, Meta, MetaNameValue, Token, Visibility};

/// Those that libtest reads. Any other may be a macro that changes the test's body.
const FOR_LIBTEST: [&str; 2] = ["ignore", "should_panic"];

struct Test {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    name: Ident,
    /// From the return type to just before the body.
    result: Tokens,
    /// All of the function after its attributes.
    function: Tokens,
}

impl Parse for Test {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let attributes = Attribute::parse_outer(input)?;
        let (function, visibility) = (input.fork().parse()?, input.parse()?);
        input.parse::<Option<Token![const]>>()?;
        input.parse::<Option<syn::Abi>>()?;
        input.parse::<Token![fn]>()?;
        let (name, _, _): (_, syn::Generics, proc_macro2::Group) =
            (input.parse()?, input.parse()?, input.parse()?);
        let mut rest = Vec::from_iter(input.parse::<Tokens>()?);
        rest.pop();
        Ok(Self { attributes, visibility, name, result: rest.into_iter().collect(), function })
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

fn expand_test(item: Tokens) -> syn::Result<Tokens> {
    let Test { attributes, visibility, name, result, function } = syn::parse2(item)?;
    let is_for_libtest =
        |own: &&Attribute| FOR_LIBTEST.iter().any(|name| own.path().is_ident(name));
    let (outer, inner): (Vec<_>, Vec<_>) = attributes.iter().partition(is_for_libtest);
    let expected = match outer.iter().find(|own| own.path().is_ident("should_panic")) {
        Some(attribute) => expected_text(attribute).map(|text| quote!(Panic(#text)))?,
        None => quote!(Success),
    };
    Ok(quote! {
        #[::core::__selvedge::real_test]
        #(#outer)*
        #visibility fn #name() #result {
            #(#inner)*
            #function
            ::core::__selvedge::run_test(|| #name(), ::core::__selvedge::Expected::#expected)
        }
    })
}

/// Moves the function inside a real test of the same name, which hands it to the host.
#[proc_macro_attribute]
pub fn test(_: TokenStream, item: TokenStream) -> TokenStream {
    let item = Tokens::from(item);
    // The compiler has the right words for an item that is no test.
    expand_test(item.clone())
        .unwrap_or_else(|_| quote!(#[::core::__selvedge::real_test] #item))
        .into()
}

struct Static(Ident);

impl Parse for Static {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        Attribute::parse_outer(input)?;
        let (_, _, name, _): (Visibility, Token![static], _, Tokens) =
            (input.parse()?, input.parse()?, input.parse()?, input.parse()?);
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
                        ::core::__selvedge::set_users_allocator(&#name)
                    }
                };
            }
        });
    quote!(#item #registration).into()
}

/// `core::arch::asm!`. The model takes a locked instruction, or `mfence`, as a `SeqCst` fence.
#[proc_macro]
pub fn asm(arguments: TokenStream) -> TokenStream {
    let (text, arguments) = (arguments.to_string(), Tokens::from(arguments));
    let mut words = text.split(|letter: char| !letter.is_alphanumeric());
    let real = quote!(::core::__selvedge::real_asm!(#arguments));
    match words.any(|word| ["lock", "mfence", "xchg"].contains(&word)) {
        true => {
            quote!({ ::core::__selvedge::full_fence(); #real; ::core::__selvedge::full_fence(); })
        }
        false => real,
    }
    .into()
}
