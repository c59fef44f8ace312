//! Expressions, which stand in template arguments and in `decltype`.

use alloc::vec::Vec;

use super::super::tree::{Id, Node, Qualifiers, Signature};
use super::{Parser, Rule};

/// Each has its symbol and how many operands it takes, or 0 if its expression has a form of its own.
#[rustfmt::skip]
pub const OPERATORS: [(&str, (&str, usize)); 50] = [
    ("nw", ("new", 0)), ("na", ("new[]", 0)), ("dl", ("delete ", 1)), ("da", ("delete[] ", 1)), ("aw", ("co_await ", 1)),
    ("ps", ("+", 1)), ("ng", ("-", 1)), ("ad", ("&", 1)), ("de", ("*", 1)), ("co", ("~", 1)), ("nt", ("!", 1)),
    ("pl", ("+", 2)), ("mi", ("-", 2)), ("ml", ("*", 2)), ("dv", ("/", 2)), ("rm", ("%", 2)), ("an", ("&", 2)),
    ("or", ("|", 2)), ("eo", ("^", 2)), ("aS", ("=", 2)), ("pL", ("+=", 2)), ("mI", ("-=", 2)), ("mL", ("*=", 2)),
    ("dV", ("/=", 2)), ("rM", ("%=", 2)), ("aN", ("&=", 2)), ("oR", ("|=", 2)), ("eO", ("^=", 2)), ("ls", ("<<", 2)),
    ("rs", (">>", 2)), ("lS", ("<<=", 2)), ("rS", (">>=", 2)), ("eq", ("==", 2)), ("ne", ("!=", 2)), ("lt", ("<", 2)),
    ("gt", (">", 2)), ("le", ("<=", 2)), ("ge", (">=", 2)), ("ss", ("<=>", 2)), ("aa", ("&&", 2)), ("oo", ("||", 2)),
    ("cm", (",", 2)), ("pm", ("->*", 2)), ("pt", ("->", 2)), ("dt", (".", 2)), ("ds", (".*", 2)), ("pp", ("++", 0)),
    ("mm", ("--", 0)), ("cl", ("()", 0)), ("ix", ("[]", 0)),
];

/// The types whose literals need no cast.
const SUFFIXES: [(&str, &str); 6] =
    [("i", "$$"), ("j", "$$u"), ("l", "$$l"), ("m", "$$ul"), ("x", "$$ll"), ("y", "$$ull")];

impl<'n> Parser<'n> {
    /// The expressions that are some text around their parts.
    const FORMS: [(&'static str, (&'static str, &'n [Rule<'n>])); 27] = [
        ("pp_", ("++@", &[Self::expression])),
        ("mm_", ("--@", &[Self::expression])),
        ("pp", ("@++", &[Self::expression])),
        ("mm", ("@--", &[Self::expression])),
        ("ix", ("@[$]", &[Self::expression, Self::expression])),
        ("qu", ("@?@ : @", &[Self::expression, Self::expression, Self::expression])),
        // Or it would seem to end a list of template arguments.
        ("gt", ("(@>@)", &[Self::expression, Self::expression])),
        ("cl", ("@($)", &[Self::callee, Self::expressions])),
        ("cv", ("($)@", &[Self::ty, Self::converted])),
        ("tl", ("${$}", &[Self::ty, Self::expressions])),
        ("il", ("{$}", &[Self::expressions])),
        ("di", (".$=@", &[Self::identifier, Self::expression])),
        ("dc", ("dynamic_cast<$>($)", &[Self::ty, Self::expression])),
        ("sc", ("static_cast<$>($)", &[Self::ty, Self::expression])),
        ("cc", ("const_cast<$>($)", &[Self::ty, Self::expression])),
        ("rc", ("reinterpret_cast<$>($)", &[Self::ty, Self::expression])),
        ("st", ("sizeof ($)", &[Self::ty])),
        ("sz", ("sizeof @", &[Self::expression])),
        ("at", ("alignof ($)", &[Self::ty])),
        ("az", ("alignof @", &[Self::expression])),
        ("ti", ("typeid ($)", &[Self::ty])),
        ("te", ("typeid ($)", &[Self::expression])),
        ("nx", ("noexcept($)", &[Self::expression])),
        ("tw", ("throw @", &[Self::expression])),
        ("tr", ("throw", &[])),
        ("gs", ("::$", &[Self::expression])),
        ("fpT", ("this", &[])),
    ];

    pub(super) fn expression(&mut self) -> Option<Id> {
        self.deeper(|parser| match parser.look_up(&Self::FORMS) {
            Some((text, rules)) => parser.fill(text, rules),
            None => parser.other_expression(),
        })
    }

    fn other_expression(&mut self) -> Option<Id> {
        match (self.peek(0), self.peek(1)) {
            (b'T', _) => self.template_parameter(),
            (b'0'..=b'9', _) | (b'o', b'n') => self.member(None),
            (b'f', b'p') => self.function_parameter(),
            (b'f', b'L') if self.peek(2).is_ascii_digit() => self.function_parameter(),
            (b'f', _) => self.fold(),
            (b'n', b'w' | b'a') => self.allocation(),
            _ if self.eat("L") => self.literal().filter(|_| self.eat("E")),
            _ if self.eat("sp") => self.expression().map(|pattern| self.add(Node::Expansion(pattern))),
            _ if self.eat("sZ") => self.expression().map(|pack| self.add(Node::PackSize(pack))),
            _ if self.eat("sr") => {
                let is_ended = self.ends_scopes && self.peek(0).is_ascii_digit();
                let scope = if is_ended { self.nested_name(false) } else { self.ty() }?;
                self.member(Some(scope))
            }
            _ => self.operation(),
        }
    }

    fn operation(&mut self) -> Option<Id> {
        let (text, operands) = self.look_up(&OPERATORS)?;
        let (symbol, first) = (self.add(Node::Keyword(text)), self.expression()?);
        match (operands, &self.nodes[first]) {
            (1, Node::Function(name, Signature { qualifiers: Qualifiers { letters: "", reference: "" }, .. }))
                if text == "&" && matches!(self.nodes[*name], Node::Nested(..)) =>
            {
                Some(self.format("&$", &[*name]))
            }
            (1, _) => Some(self.format("$@", &[symbol, first])),
            _ => self.expression().map(|second| self.format("@$@", &[first, symbol, second])),
        }
    }

    fn expressions(&mut self) -> Option<Id> {
        self.until("E", Self::expression).map(|list| self.add(Node::List(list)))
    }

    fn converted(&mut self) -> Option<Id> {
        if self.eat("_") { self.expressions() } else { self.expression() }
    }

    /// A call shows its arguments in place of the function's parameters.
    fn callee(&mut self) -> Option<Id> {
        self.expression().map(|callee| if let Node::Function(name, _) = self.nodes[callee] { name } else { callee })
    }

    fn member(&mut self, scope: Option<Id>) -> Option<Id> {
        self.name_in(scope).and_then(|name| self.with_arguments(name))
    }

    fn function_parameter(&mut self) -> Option<Id> {
        if !self.eat("fp") {
            self.expect("fL")?;
            self.digits();
            self.expect("p")?;
        }
        self.qualifier_letters();
        self.index(10).map(|index| self.add(Node::FunctionParameter(index + 1)))
    }

    fn fold(&mut self) -> Option<Id> {
        let code = self.take(2)?;
        let (symbol, _) = self.look_up(&OPERATORS)?;
        let (symbol, first) = (self.add(Node::Keyword(symbol)), self.expression()?);
        match code {
            "fl" => Some(self.format("(...$@)", &[symbol, first])),
            "fr" => Some(self.format("(@$...)", &[first, symbol])),
            "fL" | "fR" => self.expression().map(|second| self.format("(@$...$@)", &[first, symbol, symbol, second])),
            _ => None,
        }
    }

    /// A `new` expression.
    fn allocation(&mut self) -> Option<Id> {
        let keyword = self.look_up(&OPERATORS).map(|(keyword, _)| self.add(Node::Keyword(keyword)))?;
        let placement: Vec<_> = self.until("_", Self::expression)?;
        let text = if placement.is_empty() { "$ $$$" } else { "$ ($) $$" };
        let (placement, ty) = (self.add(Node::List(placement)), self.ty()?);
        let initialiser = if self.eat("E") {
            self.add(Node::Keyword(""))
        } else if self.eat("pi") {
            self.fill("($)", &[Self::expressions])?
        } else {
            self.expression()?
        };
        Some(self.format(text, &[keyword, placement, ty, initialiser]))
    }

    fn literal(&mut self) -> Option<Id> {
        if self.eat("_Z") || self.eat("Z") {
            return self.encoding();
        }
        if self.peek(2) == b'E'
            && let Some(keyword) = self.look_up(&[("b0", "false"), ("b1", "true"), ("Dn", "decltype(nullptr)")])
        {
            return Some(self.add(Node::Keyword(keyword)));
        }
        let cast = if matches!(self.peek(0), b'd'..=b'g') { "($)$[$]" } else { "($)$$" };
        let (text, mut parts) = match self.look_up(&SUFFIXES) {
            Some(text) => (text, Vec::new()),
            None => (cast, Vec::from([self.ty()?])),
        };
        let sign = if self.eat("n") { "-" } else { "" };
        let value = self.take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'_'));
        parts.extend([self.add(Node::Keyword(sign)), self.add(Node::Identifier(value))]);
        Some(self.format(text, &parts))
    }
}
