//! The driver's source files.

use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, Group, Ident, Spacing, TokenStream, TokenTree};
use syn::{Item, parse_quote};

/// Where the API's constants and structures are defined.
const FOLDERS: [&str; 2] = ["core/src/driver", "ffi/cuda/src"];

pub struct Source {
    /// From the root of the repository.
    pub path: String,
    pub lines: Vec<String>,
    /// With what the macros that declare types stand for, in place of their calls.
    pub items: Vec<Item>,
}

impl Source {
    pub fn read_all() -> Vec<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let (mut pending, mut sources) = (Vec::from(FOLDERS.map(|folder| root.join(folder))), Vec::new());
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else {
                let name = path.strip_prefix(&root).unwrap().display().to_string();
                sources.push(Self::parse(name, &fs::read_to_string(path).unwrap()));
            }
        }
        sources
    }

    pub fn parse(path: String, text: &str) -> Self {
        let items = syn::parse_file(text).unwrap().items.into_iter().flat_map(expand).collect();
        Self { path, lines: text.lines().map(|line| line.trim().into()).collect(), items }
    }

    /// Where a name stands, as a compiler would say.
    pub fn place(&self, name: &Ident) -> String {
        format!("{}:{}", self.path, name.span().start().line)
    }
}

fn expand(item: Item) -> Vec<Item> {
    let Item::Macro(call) = &item else { return vec![item] };
    let tokens = call.mac.tokens.clone();
    match call.mac.path.segments.last().unwrap().ident.to_string().as_str() {
        "codes" => items(tokens),
        "bitflags" => items(flags_as_enums(tokens)),
        "handles" => identifiers(tokens).map(|name| parse_quote!(type #name = u64;)).collect(),
        _ => vec![item],
    }
}

fn items(tokens: TokenStream) -> Vec<Item> {
    syn::parse2::<syn::File>(tokens).unwrap().items
}

fn identifiers(tokens: TokenStream) -> impl Iterator<Item = Ident> {
    tokens.into_iter().filter_map(|token| if let TokenTree::Ident(name) = token { Some(name) } else { None })
}

/// Turns `struct A: u32 { const B = 1; }` into `enum A { B = 1, }`.
fn flags_as_enums(tokens: TokenStream) -> TokenStream {
    let (mut tokens, mut converted) = (tokens.into_iter(), Vec::<TokenTree>::new());
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Ident(word) if word == "struct" => converted.push(Ident::new("enum", word.span()).into()),
            TokenTree::Ident(word) if word == "const" => {}
            TokenTree::Punct(mark) if mark.as_char() == ';' => {
                converted.push(proc_macro2::Punct::new(',', Spacing::Alone).into())
            }
            // A path has two colons together.
            TokenTree::Punct(mark) if mark.as_char() == ':' && mark.spacing() == Spacing::Joint => {
                converted.extend([mark.into(), tokens.next().unwrap()]);
            }
            TokenTree::Punct(mark) if mark.as_char() == ':' => _ = tokens.next(),
            TokenTree::Group(body) if body.delimiter() == Delimiter::Brace => {
                converted.push(Group::new(Delimiter::Brace, flags_as_enums(body.stream())).into());
            }
            other => converted.push(other),
        }
    }
    converted.into_iter().collect()
}

/// The value of a number that is written out.
pub fn evaluate(expression: &syn::Expr) -> Option<i128> {
    match expression {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(number), .. }) => number.base10_parse().ok(),
        syn::Expr::Unary(syn::ExprUnary { op: syn::UnOp::Neg(_), expr, .. }) => Some(-evaluate(expr)?),
        syn::Expr::Binary(syn::ExprBinary { left, op: syn::BinOp::Shl(_), right, .. }) => {
            Some(evaluate(left)? << evaluate(right)?)
        }
        // A handle, such as `Self(1)`.
        syn::Expr::Call(call) if call.args.len() == 1 => evaluate(&call.args[0]),
        _ => None,
    }
}
