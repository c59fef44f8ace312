//! The mangling of the Itanium C++ ABI, section 5.1.
//!
//! The next few bytes always decide the rule, and a rule that fails ends the pass. So the time and the size of the tree
//! are in step with the name's length.

mod expressions;
mod names;
mod types;

use alloc::vec::Vec;

use super::tree::{Id, Node, Tree};

/// How deep types, expressions and local names may nest.
const MAX_DEPTH: usize = 128;

/// Parses what follows `_Z`.
pub fn tree(name: &str) -> Option<Tree<'_>> {
    // Nothing tells the two manglings of `A::b` in an expression apart but which one lets the whole name parse.
    [true, false].into_iter().find_map(|ends_scopes| Parser { rest: name, ends_scopes, ..Parser::default() }.tree())
}

#[derive(Default)]
struct Parser<'n> {
    rest: &'n str,
    nodes: Vec<Node<'n>>,
    /// What `S_`, `S0_` and so on stand for.
    substitutions: Vec<Id>,
    /// The name that a constructor here would have.
    class: &'n str,
    depth: usize,
    /// Template arguments after `operator T` belong to the operator, and not to `T`.
    in_conversion: bool,
    /// Whether an `E` ends the scopes of a name in an expression, as it has since GCC 11.
    ends_scopes: bool,
}

type Rule<'n> = fn(&mut Parser<'n>) -> Option<Id>;

impl<'n> Parser<'n> {
    fn tree(mut self) -> Option<Tree<'n>> {
        let (root, mut clones) = (self.encoding()?, Vec::new());
        while let start = self.rest
            && self.eat(".")
        {
            if self.take_while(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')).is_empty() {
                return None;
            }
            while self.peek(1).is_ascii_digit() && self.eat(".") {
                self.digits();
            }
            clones.push(&start[..start.len() - self.rest.len()]);
        }
        self.rest.is_empty().then_some(Tree { nodes: self.nodes, root, clones })
    }

    /// The byte so far ahead, or 0.
    fn peek(&self, ahead: usize) -> u8 {
        self.rest.as_bytes().get(ahead).copied().unwrap_or(0)
    }

    fn eat(&mut self, code: &str) -> bool {
        self.rest.strip_prefix(code).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, code: &str) -> Option<()> {
        self.eat(code).then_some(())
    }

    /// The value of the first code in a table that comes next.
    fn look_up<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(code, _)| self.eat(code)).map(|&(_, value)| value)
    }

    fn take(&mut self, len: usize) -> Option<&'n str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(len)?;
        Some(taken)
    }

    fn take_while(&mut self, wanted: fn(u8) -> bool) -> &'n str {
        self.take(self.rest.bytes().take_while(|&byte| wanted(byte)).count()).unwrap_or_default()
    }

    fn digits(&mut self) -> &'n str {
        self.take_while(|byte| byte.is_ascii_digit())
    }

    /// Reads `_` as 0, `0_` as 1, and so on.
    fn index(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
        self.expect("_")?;
        if digits.is_empty() { Some(0) } else { Some(usize::from(u16::from_str_radix(digits, radix).ok()?) + 1) }
    }

    fn add(&mut self, node: Node<'n>) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn format(&mut self, text: &'static str, parts: &[Id]) -> Id {
        self.add(Node::Format(text, parts.into()))
    }

    /// Reads one part of the text by each rule.
    fn fill(&mut self, text: &'static str, rules: &[Rule<'n>]) -> Option<Id> {
        let parts = rules.iter().map(|rule| rule(self)).collect::<Option<_>>()?;
        Some(self.add(Node::Format(text, parts)))
    }

    /// Repeats a rule up to `end`, which is taken too.
    fn until(&mut self, end: &str, rule: Rule<'n>) -> Option<Vec<Id>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(rule(self)?);
        }
        Some(items)
    }

    /// Every cycle of rules passes through here.
    fn deeper<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let parsed = rule(self);
        self.depth -= 1;
        parsed
    }

    /// Makes a node the next that a substitution can stand for.
    fn remember(&mut self, id: Id) -> Id {
        self.substitutions.push(id);
        id
    }
}
