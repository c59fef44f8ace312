//! A C++ name, parsed. A part that the name repeats is one node, so a small tree may stand for much text.

use alloc::vec::Vec;

/// A place in [`Tree::nodes`]. A node refers only to earlier ones.
pub type Id = usize;

pub struct Tree<'n> {
    pub nodes: Vec<Node<'n>>,
    pub root: Id,
    /// Such as `.isra.0`, which a compiler adds to its copies of a function.
    pub clones: Vec<&'n str>,
}

pub enum Node<'n> {
    Identifier(&'n str),
    Keyword(&'static str),
    Number(usize),
    /// Text in which each `$` stands for the next node, and so does `@`, in parentheses unless it is a plain name.
    Format(&'static str, Vec<Id>),
    /// With commas between.
    List(Vec<Id>),
    /// A scope, and a name in it.
    Nested(Id, Id),
    /// A function, and a name in it.
    Local(Id, Id),
    /// A name, and its ABI tag.
    Tagged(Id, Id),
    Template(Id, Vec<Id>),
    /// A constructor's or destructor's prefix, and its class.
    Structor(&'static str, &'n str),
    /// `operator T`.
    Conversion(Id),
    /// Its parameters, and its number.
    Lambda(Id, usize),
    /// A function's name, and its type.
    Function(Id, Signature<'n>),
    FunctionType(Signature<'n>),
    /// The element, and the length.
    Array(Id, Id),
    Modified(Id, Modifier),
    /// The argument at this index of the function template that is being printed.
    TemplateParameter(usize),
    FunctionParameter(usize),
    Pack(Vec<Id>),
    /// A pattern that is repeated for each argument in a pack.
    Expansion(Id),
    /// `sizeof...`.
    PackSize(Id),
}

pub struct Signature<'n> {
    pub result: Option<Id>,
    pub parameters: Vec<Id>,
    pub qualifiers: Qualifiers<'n>,
    pub exceptions: Option<Id>,
}

/// Those of a member function.
#[derive(Clone, Copy, Default)]
pub struct Qualifiers<'n> {
    /// Letters for [`qualifier`].
    pub letters: &'n str,
    pub reference: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Modifier {
    Pointer,
    Reference,
    RvalueReference,
    /// A pointer to a member of this class.
    Member(Id),
    Qualifier(&'static str),
}

pub fn qualifier(letter: u8) -> Option<&'static str> {
    match letter {
        b'K' => Some(" const"),
        b'V' => Some(" volatile"),
        b'r' => Some(" restrict"),
        _ => None,
    }
}

/// A name without the function that it is local to.
pub fn entity<'t, 'n>(nodes: &'t [Node<'n>], mut name: Id) -> &'t Node<'n> {
    while let Node::Local(_, inner) = nodes[name] {
        name = inner;
    }
    &nodes[name]
}

/// A name without its scope and its tags.
pub fn last_part<'t, 'n>(nodes: &'t [Node<'n>], mut name: Id) -> &'t Node<'n> {
    while let Node::Nested(_, inner) | Node::Tagged(inner, _) = nodes[name] {
        name = inner;
    }
    &nodes[name]
}
