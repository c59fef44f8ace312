//! A C++ name's tree as text, in the style of GNU's `c++filt`.
//!
//! A type has text on the left of the place for a name, and may have some on the right, as in `int (*name)[4]`.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Write;
use core::mem;

use super::tree::{Id, Modifier, Node, Signature, Tree, entity, last_part, qualifier};
use super::{Detail, Limited, MAX_NAME_BYTES};

/// A step is a visit to a node, or a byte of text. The text alone would not bound the work: an empty pack has none.
const MAX_STEPS: usize = 8 * MAX_NAME_BYTES;
/// Substitutions make a tree deeper than its name is.
const MAX_DEPTH: usize = 256;

pub fn text(tree: &Tree<'_>, detail: Detail) -> Option<String> {
    let mut printer = Printer { nodes: &tree.nodes, steps_left: MAX_STEPS, ..Printer::default() };
    match (detail, &tree.nodes[tree.root]) {
        (Detail::NameOnly, &Node::Function(name, _)) => printer.whole(name, &Context::default())?,
        _ => printer.whole(tree.root, &Context::default())?,
    }
    for clone in tree.clones.iter().filter(|_| detail == Detail::Full) {
        [" [clone ", clone, "]"].iter().try_for_each(|piece| printer.write(piece))?;
    }
    Some(printer.out.text)
}

/// What template parameters stand for. It is passed by reference, since copies would fill most of each stack frame.
#[derive(Clone, Copy, Default)]
struct Context<'c> {
    /// The arguments of the innermost function template, and the context that they were written in.
    template: Option<(&'c [Id], &'c Context<'c>)>,
    /// Which argument of a pack the innermost expansion has come to.
    pack_index: Option<usize>,
    /// Among a lambda's parameters they are its own, which have no arguments.
    in_lambda: bool,
}

#[derive(Default)]
struct Printer<'t> {
    nodes: &'t [Node<'t>],
    out: Limited,
    /// The last byte written, even if it was taken back. So `>>` has no space after an empty pack, as in GNU's text.
    last: u8,
    /// The length of the first pack that the innermost expansion has met.
    pack_len: Option<usize>,
    steps_left: usize,
    depth: usize,
}

impl<'t> Printer<'t> {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    fn write(&mut self, piece: &str) -> Option<()> {
        self.spend(piece.len())?;
        self.last = piece.bytes().next_back().unwrap_or(self.last);
        self.out.write_str(piece).ok()
    }

    fn number(&mut self, before: &str, number: usize, after: &str) -> Option<()> {
        [before, &number.to_string(), after].iter().try_for_each(|piece| self.write(piece))
    }

    /// Every cycle of calls passes through here.
    fn deeper(&mut self, print: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        print(self).map(|()| self.depth -= 1)
    }

    /// A node, with its argument in the place of a template parameter.
    fn resolve<'c>(&mut self, id: Id, mut context: &'c Context<'c>) -> Option<(&'t Node<'t>, &'c Context<'c>)> {
        let (nodes, mut node) = (self.nodes, &self.nodes[id]);
        self.spend(1)?;
        while let &Node::TemplateParameter(index) = node
            && !context.in_lambda
        {
            self.spend(1)?;
            let (arguments, outer) = context.template?;
            node = &nodes[*arguments.get(index)?];
            if let (Node::Pack(pack), Some(index)) = (node, context.pack_index) {
                self.pack_len.get_or_insert(pack.len());
                node = pack.get(index).map_or(&Node::Keyword(""), |&argument| &nodes[argument]);
            }
            context = outer;
        }
        Some((node, context))
    }

    fn whole(&mut self, id: Id, context: &Context<'_>) -> Option<()> {
        self.left(id, context)?;
        self.right(id, context)
    }

    fn left(&mut self, id: Id, context: &Context<'_>) -> Option<()> {
        let (node, context) = self.resolve(id, context)?;
        self.deeper(|printer| match *node {
            Node::Identifier(text) | Node::Keyword(text) => printer.write(text),
            Node::Number(number) => printer.number("", number, ""),
            Node::Format(text, ref parts) => printer.format(text, parts, context),
            Node::List(ref items) | Node::Pack(ref items) => printer.list(items, context),
            Node::Nested(scope, name) | Node::Local(scope, name) => printer.format("$::$", &[scope, name], context),
            Node::Tagged(name, tag) => printer.format("$[abi:$]", &[name, tag], context),
            Node::Template(name, ref arguments) => printer.template(name, arguments, context),
            Node::Structor(prefix, class) => printer.write(prefix).and_then(|()| printer.write(class)),
            Node::Conversion(target) => printer.format("operator $", &[target], context),
            Node::Lambda(parameters, number) => {
                printer.format("{lambda($)", &[parameters], &Context { in_lambda: true, ..*context })?;
                printer.number("#", number, "}")
            }
            Node::Function(name, ref signature) => printer.function(name, signature, context),
            Node::FunctionType(ref signature) => printer.before_name(signature, context),
            Node::Array(element, _) => printer.left(element, context),
            Node::Modified(inner, Modifier::Qualifier(word)) => printer.qualified(inner, word, context),
            Node::Modified(inner, modifier) => printer.modified(inner, modifier, context),
            Node::TemplateParameter(index) => printer.number("auto:", index + 1, ""),
            Node::FunctionParameter(number) => printer.number("{parm#", number, "}"),
            Node::Expansion(pattern) => printer.expansion(pattern, context),
            Node::PackSize(pack) => match printer.resolve(pack, &Context { pack_index: None, ..*context })? {
                (Node::Pack(pack), _) => printer.number("", pack.len(), ""),
                _ => printer.format("sizeof...($)", &[pack], context),
            },
        })
    }

    fn right(&mut self, id: Id, context: &Context<'_>) -> Option<()> {
        let (node, context) = self.resolve(id, context)?;
        self.deeper(|printer| match *node {
            Node::FunctionType(ref signature) => printer.after_name(signature, context),
            Node::Array(element, length) => {
                printer.format(if printer.last == b']' { "[$]" } else { " [$]" }, &[length], context)?;
                printer.right(element, context)
            }
            Node::Modified(inner, modifier) => {
                let (inner, modifier, context) = printer.collapse(inner, modifier, context)?;
                if printer.parenthesis(inner, modifier, context)?.is_some() {
                    printer.write(")")?;
                }
                printer.right(inner, context)
            }
            _ => Some(()),
        })
    }

    fn format(&mut self, text: &str, parts: &[Id], context: &Context<'_>) -> Option<()> {
        let mut pieces = text.split(['$', '@']);
        for (mark, &part) in text.matches(['$', '@']).zip(parts) {
            let is_bare = mark == "$" || self.is_plain_name(part);
            self.write(pieces.next()?)?;
            self.write(if is_bare { "" } else { "(" })?;
            self.whole(part, context)?;
            self.write(if is_bare { "" } else { ")" })?;
        }
        self.write(pieces.next()?)
    }

    fn is_plain_name(&self, id: Id) -> bool {
        matches!(self.nodes[id], Node::Identifier(_) | Node::Nested(..) | Node::FunctionParameter(_))
    }

    fn list(&mut self, items: &[Id], context: &Context<'_>) -> Option<()> {
        // Empty packs at the end leave no comma.
        let mut end = self.out.text.len();
        for (index, &item) in items.iter().enumerate() {
            self.write(if index == 0 { "" } else { ", " })?;
            let start = self.out.text.len();
            self.whole(item, context)?;
            if self.out.text.len() > start {
                end = self.out.text.len();
            }
        }
        self.out.text.truncate(end);
        Some(())
    }

    fn template(&mut self, name: Id, arguments: &[Id], context: &Context<'_>) -> Option<()> {
        let is_conversion = matches!(last_part(self.nodes, name), Node::Conversion(_));
        let inside = Context { template: Some((arguments, context)), ..*context };
        self.whole(name, if is_conversion { &inside } else { context })?;
        self.write(if self.last == b'<' { " <" } else { "<" })?;
        self.list(arguments, context)?;
        self.write(if self.last == b'>' { " >" } else { ">" })
    }

    fn function(&mut self, name: Id, signature: &Signature<'_>, context: &Context<'_>) -> Option<()> {
        let inside = match entity(self.nodes, name) {
            Node::Template(_, arguments) => &Context { template: Some((arguments, context)), ..Context::default() },
            _ => context,
        };
        self.before_name(signature, inside)?;
        self.whole(name, context)?;
        self.after_name(signature, inside)
    }

    fn before_name(&mut self, signature: &Signature<'_>, context: &Context<'_>) -> Option<()> {
        let Some(result) = signature.result else { return Some(()) };
        self.left(result, context)?;
        let surrounds = matches!(self.beneath(result, context, |_| true)?, Node::FunctionType(_) | Node::Array(..));
        self.write(if surrounds { "" } else { " " })
    }

    fn after_name(&mut self, signature: &Signature<'_>, context: &Context<'_>) -> Option<()> {
        let Signature { result, ref parameters, qualifiers, exceptions } = *signature;
        self.write("(")?;
        self.list(parameters, context)?;
        self.write(")")?;
        exceptions.map_or(Some(()), |exceptions| self.whole(exceptions, context))?;
        qualifiers.letters.bytes().rev().filter_map(qualifier).try_for_each(|word| self.write(word))?;
        self.write(qualifiers.reference)?;
        result.map_or(Some(()), |result| self.right(result, context))
    }

    /// The type under those modifiers that are `passed` over.
    fn beneath(&mut self, id: Id, context: &Context<'_>, passed: fn(Modifier) -> bool) -> Option<&'t Node<'t>> {
        let (mut node, mut context) = self.resolve(id, context)?;
        while let &Node::Modified(inner, modifier) = node
            && passed(modifier)
        {
            (node, context) = self.resolve(inner, context)?;
        }
        Some(node)
    }

    /// Makes one reference of a reference to another.
    fn collapse<'c>(
        &mut self,
        mut inner: Id,
        mut modifier: Modifier,
        mut context: &'c Context<'c>,
    ) -> Option<(Id, Modifier, &'c Context<'c>)> {
        let is_reference = |modifier| matches!(modifier, Modifier::Reference | Modifier::RvalueReference);
        while is_reference(modifier)
            && let (&Node::Modified(target, second), outer) = self.resolve(inner, context)?
            && is_reference(second)
        {
            (inner, context) = (target, outer);
            if second == Modifier::Reference {
                modifier = second;
            }
        }
        Some((inner, modifier, context))
    }

    /// What opens the parentheses around a modifier of a function, or a pointer or reference to an array.
    fn parenthesis(&mut self, inner: Id, modifier: Modifier, context: &Context<'_>) -> Option<Option<&'static str>> {
        let is_qualifier = |modifier| matches!(modifier, Modifier::Qualifier(_));
        if let (Node::FunctionType(_), _) = self.resolve(inner, context)? {
            return Some(Some("("));
        }
        let is_array =
            !is_qualifier(modifier) && matches!(self.beneath(inner, context, is_qualifier)?, Node::Array(..));
        Some(is_array.then_some(" ("))
    }

    /// Writes each qualifier once: in `const T`, the argument may be constant already.
    fn qualified<'c>(&mut self, mut inner: Id, word: &'static str, mut context: &'c Context<'c>) -> Option<()> {
        let (mut innermost, mut outer_words) = (word, Vec::new());
        loop {
            (inner, context) = match self.resolve(inner, context)? {
                (&Node::Modified(inner, Modifier::Qualifier(word)), context) => {
                    if word != innermost && !outer_words.contains(&word) {
                        outer_words.push(mem::replace(&mut innermost, word));
                    }
                    (inner, context)
                }
                (&Node::Array(element, _), context) => (element, context),
                _ => break,
            };
        }
        self.modified(inner, Modifier::Qualifier(innermost), context)?;
        outer_words.iter().rev().try_for_each(|word| self.write(word))
    }

    fn modified(&mut self, inner: Id, modifier: Modifier, context: &Context<'_>) -> Option<()> {
        let (inner, modifier, context) = self.collapse(inner, modifier, context)?;
        self.left(inner, context)?;
        let parenthesis = self.parenthesis(inner, modifier, context)?;
        self.write(parenthesis.unwrap_or_default())?;
        match modifier {
            Modifier::Pointer => self.write("*"),
            Modifier::Reference => self.write("&"),
            Modifier::RvalueReference => self.write("&&"),
            Modifier::Member(class) => {
                self.format(if parenthesis.is_some() { "$::*" } else { " $::*" }, &[class], context)
            }
            Modifier::Qualifier(word) => self.write(word),
        }
    }

    fn expansion(&mut self, pattern: Id, context: &Context<'_>) -> Option<()> {
        let at = |index| Context { pack_index: Some(index), ..*context };
        // Only printing the pattern shows which pack is in it.
        let (start, last, outer_len) = (self.out.text.len(), self.last, self.pack_len.take());
        self.whole(pattern, &at(0))?;
        match self.pack_len {
            Some(0) => {
                self.out.text.truncate(start);
                self.last = last;
            }
            Some(len) => {
                (1..len).try_for_each(|index| self.write(", ").and_then(|()| self.whole(pattern, &at(index))))?
            }
            None => {
                self.out.text.truncate(start);
                self.format("@...", &[pattern], context)?;
            }
        }
        self.pack_len = outer_len;
        Some(())
    }
}
