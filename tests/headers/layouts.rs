//! The `#[repr(C)]` structures, laid out by C's rules and matched with the API's through `members.txt`.

use std::collections::BTreeSet;

use syn::{Field, Ident, Item, Type};

use crate::header::{Fact, words};
use crate::source::{Source, evaluate};

const MEMBERS: &str = include_str!("members.txt");

/// The starts of the names of fields that hold nothing.
const FILLERS: [&str; 2] = ["reserved", "padding"];

/// A type, with the place of each of its fields.
struct Layout {
    size: usize,
    align: usize,
    /// For a `#[repr(C)]` structure, where it is defined.
    place: Option<String>,
    fields: Vec<(String, usize, Layout)>,
    /// An array may stand for several members in a row, so only its start is compared.
    is_array: bool,
}

/// A `#[repr(C)]` structure or union.
struct Structure<'a> {
    ident: &'a Ident,
    fields: Vec<&'a Field>,
    is_union: bool,
}

/// Panics unless the list covers every field of every structure.
pub fn facts(sources: &[Source]) -> Vec<Fact> {
    let structures = sources.iter().flat_map(|source| source.items.iter().map(move |item| (source, item)));
    let structures: Vec<_> = structures.filter_map(|(source, item)| Some((source, c_structure(item)?))).collect();
    let (mut facts, mut covered, mut unlisted) = (Vec::new(), BTreeSet::new(), Vec::new());

    for entry in MEMBERS.split("\n\n").filter(|entry| !entry.starts_with('#')) {
        let [file, ours, theirs, pairs @ ..] = &entry.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{entry}")
        };
        let found = structures.iter().find(|(source, item)| source.path.ends_with(file) && item.ident == ours);
        let (source, item) = found.unwrap_or_else(|| panic!("{file} has no structure {ours}"));
        let layout = of_structure(sources, source, item);
        let mut add = |condition, member| {
            let names = words(theirs).chain(words(member).filter(|word| word.parse::<u32>().is_err())).collect();
            facts.push(Fact { place: source.place(item.ident), condition, names });
        };
        add(format!("sizeof({theirs}) == {}", layout.size), "");
        let pairs: Vec<_> = pairs.iter().map(|pair| pair.split_once('=').unwrap_or((pair, pair))).collect();
        for &(path, member) in &pairs {
            let (offset, field) = layout.field(path).unwrap_or_else(|| panic!("{ours} has no field {path}"));
            add(format!("offsetof({theirs}, {member}) == {offset}"), member);
            if !field.is_array {
                add(format!("sizeof((({theirs} *)0)->{member}) == {}", field.size), member);
            }
        }
        let listed = |path: &str| pairs.iter().any(|pair| pair.0 == path);
        unlisted.extend(layout.unlisted("", &listed, &mut covered).into_iter().map(|path| format!("{ours}.{path}")));
    }

    let places = structures.iter().map(|(source, item)| (source.place(item.ident), item.ident));
    unlisted
        .extend(places.filter(|(place, _)| !covered.contains(place)).map(|(place, name)| format!("{name} at {place}")));
    assert!(unlisted.is_empty(), "members.txt lacks {unlisted:#?}");
    facts
}

impl Layout {
    fn scalar(size: usize) -> Self {
        Self { size, align: size, place: None, fields: Vec::new(), is_array: false }
    }

    /// The offset and the layout of a field such as `from.memory.host`.
    fn field(&self, path: &str) -> Option<(usize, &Self)> {
        path.split('.').try_fold((0, self), |(base, layout), step| {
            let (_, offset, field) = layout.fields.iter().find(|(name, ..)| name == step)?;
            Some((base + offset, field))
        })
    }

    /// The fields that are not listed, whole or in parts. Notes each structure whose fields it looks at.
    fn unlisted(&self, prefix: &str, listed: &dyn Fn(&str) -> bool, covered: &mut BTreeSet<String>) -> Vec<String> {
        covered.extend(self.place.clone());
        let mut missing = Vec::new();
        for (name, _, field) in &self.fields {
            let path = format!("{prefix}{name}");
            match field.place {
                _ if listed(&path) || FILLERS.iter().any(|filler| name.starts_with(filler)) => {}
                Some(_) => missing.extend(field.unlisted(&format!("{path}."), listed, covered)),
                None => missing.push(path),
            }
        }
        missing
    }
}

/// What is inside an item's `#[repr(..)]`.
fn representation(attributes: &[syn::Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("repr"))?;
    Some(attribute.meta.require_list().ok()?.tokens.to_string())
}

fn c_structure(item: &Item) -> Option<Structure<'_>> {
    let (attributes, structure) = match item {
        Item::Struct(item) => {
            (&item.attrs, Structure { ident: &item.ident, fields: item.fields.iter().collect(), is_union: false })
        }
        Item::Union(item) => {
            (&item.attrs, Structure { ident: &item.ident, fields: item.fields.named.iter().collect(), is_union: true })
        }
        _ => return None,
    };
    let rules = representation(attributes).filter(|rules| rules.starts_with('C'))?;
    assert_eq!(rules, "C", "{} has rules of its own", structure.ident);
    Some(structure)
}

fn of_structure(sources: &[Source], source: &Source, item: &Structure<'_>) -> Layout {
    let mut layout = Layout { size: 0, place: Some(source.place(item.ident)), ..Layout::scalar(1) };
    for (index, field) in item.fields.iter().enumerate() {
        let inner = of_type(sources, source, &field.ty);
        let offset = if item.is_union { 0 } else { layout.size.next_multiple_of(inner.align) };
        (layout.size, layout.align) = (layout.size.max(offset + inner.size), layout.align.max(inner.align));
        layout.fields.push((field.ident.as_ref().map_or(index.to_string(), ToString::to_string), offset, inner));
    }
    layout.size = layout.size.next_multiple_of(layout.align);
    layout
}

fn of_type(sources: &[Source], source: &Source, ty: &Type) -> Layout {
    match ty {
        Type::Ptr(_) | Type::BareFn(_) => Layout::scalar(8),
        Type::Array(array) => {
            let (item, len) = (of_type(sources, source, &array.elem), evaluate(&array.len).unwrap());
            Layout { size: item.size * len as usize, is_array: true, ..Layout::scalar(item.align) }
        }
        Type::Path(path) => of_name(sources, source, &path.path.segments.last().unwrap().ident.to_string()),
        _ => panic!("{} has a field of a type that C lacks", source.path),
    }
}

fn of_name(sources: &[Source], user: &Source, name: &str) -> Layout {
    let size = match name {
        "u8" | "i8" => 1,
        "u16" | "i16" => 2,
        "u32" | "i32" | "f32" => 4,
        // An `Option` is one of a function.
        "u64" | "i64" | "f64" | "usize" | "Option" => 8,
        _ => {
            let defined_in =
                |source: &Source| source.items.iter().find_map(|item| of_item(sources, source, item, name));
            return defined_in(user).unwrap_or_else(|| {
                let found: Result<[_; 1], _> = sources.iter().filter_map(defined_in).collect::<Vec<_>>().try_into();
                let Ok([layout]) = found else { panic!("{name} in {} has no one definition", user.path) };
                layout
            });
        }
    };
    Layout::scalar(size)
}

/// The layout of an item, if it is a type with that name whose layout is fixed.
fn of_item(sources: &[Source], source: &Source, item: &Item, name: &str) -> Option<Layout> {
    match item {
        Item::Type(alias) if alias.ident == name => Some(of_type(sources, source, &alias.ty)),
        Item::Enum(item) if item.ident == name => Some(of_name(sources, source, &representation(&item.attrs)?)),
        Item::Struct(item) if item.ident == name && representation(&item.attrs)? == "transparent" => {
            Some(of_type(sources, source, &item.fields.iter().next()?.ty))
        }
        _ => c_structure(item).filter(|item| item.ident == name).map(|item| of_structure(sources, source, &item)),
    }
}
