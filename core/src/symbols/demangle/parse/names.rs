//! The names of functions, variables and classes.

use core::mem;

use super::super::tree::{Id, Node, Qualifiers, Signature, entity, last_part};
use super::expressions::OPERATORS;
use super::{Parser, Rule};

/// The standard's short names, each with the name of its constructors.
const ABBREVIATIONS: [(&str, (&str, &str)); 6] = [
    ("Sa", ("std::allocator", "allocator")),
    ("Sb", ("std::basic_string", "basic_string")),
    ("Ss", ("std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "basic_string")),
    ("Si", ("std::basic_istream<char, std::char_traits<char> >", "basic_istream")),
    ("So", ("std::basic_ostream<char, std::char_traits<char> >", "basic_ostream")),
    ("Sd", ("std::basic_iostream<char, std::char_traits<char> >", "basic_iostream")),
];

impl<'n> Parser<'n> {
    pub(super) fn encoding(&mut self) -> Option<Id> {
        self.deeper(|parser| if matches!(parser.peek(0), b'T' | b'G') { parser.special() } else { parser.declared() })
    }

    /// A function or a variable.
    fn declared(&mut self) -> Option<Id> {
        let (name, qualifiers) = self.qualified_name()?;
        if matches!(self.peek(0), 0 | b'E' | b'.') {
            return Some(name);
        }
        let has_result = matches!(entity(&self.nodes, name), &Node::Template(template, _)
            if !matches!(last_part(&self.nodes, template), Node::Structor(..) | Node::Conversion(_)));
        let result = if has_result { Some(self.ty()?) } else { None };
        let signature = Signature { result, parameters: self.parameters()?, qualifiers, exceptions: None };
        Some(self.add(Node::Function(name, signature)))
    }

    /// What the compiler makes for a class, a variable or a function.
    fn special(&mut self) -> Option<Id> {
        let simple: [(&str, (&str, Rule<'n>)); 10] = [
            ("TV", ("vtable for $", Self::ty)),
            ("TT", ("VTT for $", Self::ty)),
            ("TI", ("typeinfo for $", Self::ty)),
            ("TS", ("typeinfo name for $", Self::ty)),
            ("TH", ("TLS init function for $", Self::name)),
            ("TW", ("TLS wrapper function for $", Self::name)),
            ("TA", ("template parameter object for $", Self::argument)),
            ("GV", ("guard variable for $", Self::name)),
            ("GTt", ("transaction clone for $", Self::encoding)),
            ("GTn", ("non-transaction clone for $", Self::encoding)),
        ];
        if let Some((text, rule)) = self.look_up(&simple) {
            return self.fill(text, &[rule]);
        }
        if self.eat("GR") {
            let (name, number) = (self.name()?, self.index(36)?);
            let number = self.add(Node::Number(number));
            return Some(self.format("reference temporary #$ for $", &[number, name]));
        }
        if self.eat("TC") {
            let (derived, _, base) = (self.ty()?, self.offset()?, self.ty()?);
            return Some(self.format("construction vtable for $-in-$", &[base, derived]));
        }
        self.expect("T")?;
        let text = match self.peek(0) {
            b'h' => "non-virtual thunk to $",
            b'v' => "virtual thunk to $",
            _ => self.expect("c").and_then(|()| self.call_offset()).map(|()| "covariant return thunk to $")?,
        };
        self.call_offset()?;
        self.fill(text, &[Self::encoding])
    }

    fn call_offset(&mut self) -> Option<()> {
        (0..self.look_up(&[("h", 1), ("v", 2)])?).try_for_each(|_| self.offset())
    }

    fn offset(&mut self) -> Option<()> {
        self.eat("n");
        self.digits();
        self.expect("_")
    }

    pub(super) fn name(&mut self) -> Option<Id> {
        self.qualified_name().map(|(name, _)| name)
    }

    fn qualified_name(&mut self) -> Option<(Id, Qualifiers<'n>)> {
        if self.eat("N") {
            let letters = self.qualifier_letters();
            let reference = self.look_up(&[("R", " &"), ("O", " &&")]).unwrap_or_default();
            return Some((self.nested_name(true)?, Qualifiers { letters, reference }));
        }
        if self.eat("Z") {
            return self.deeper(Self::local_name);
        }
        let is_substitution = self.peek(0) == b'S' && self.peek(1) != b't';
        let name = if is_substitution {
            self.substitution().filter(|_| self.peek(0) == b'I')?
        } else {
            let scope = self.eat("St").then(|| self.add(Node::Identifier("std")));
            self.name_in(scope)?
        };
        if self.peek(0) == b'I' && !is_substitution {
            self.remember(name);
        }
        Some((self.with_arguments(name)?, Qualifiers::default()))
    }

    /// Names that are each in the one before, up to an `E`.
    pub(super) fn nested_name(&mut self, remembers: bool) -> Option<Id> {
        let mut scope = None;
        loop {
            let name = match (scope, self.peek(0), self.peek(1)) {
                (None, b'S', _) => {
                    let is_std = self.eat("St");
                    scope = Some(if is_std { self.add(Node::Identifier("std")) } else { self.substitution()? });
                    continue;
                }
                // It follows the variable that a lambda initialises.
                (Some(_), b'M', _) => {
                    self.expect("M")?;
                    continue;
                }
                (None, b'T', _) => self.template_parameter()?,
                (None, b'D', b't' | b'T') => self.decltype()?,
                (Some(template), b'I', _) => self.with_arguments(template)?,
                _ => self.name_in(scope)?,
            };
            if self.eat("E") {
                return Some(name);
            }
            scope = Some(if remembers { self.remember(name) } else { name });
        }
    }

    fn local_name(&mut self) -> Option<(Id, Qualifiers<'n>)> {
        let mut function = self.encoding()?;
        self.expect("E")?;
        // The result would seem to be that of the name inside.
        if let Node::Function(_, signature) = &mut self.nodes[function] {
            signature.result = None;
        }
        if self.eat("d") {
            let number = self.ordinal()?;
            function = self.format("$::{default arg#$}", &[function, number]);
        }
        let (name, qualifiers) = match self.eat("s") {
            true => (self.add(Node::Keyword("string literal")), Qualifiers::default()),
            false => self.qualified_name()?,
        };
        self.skip_discriminator();
        Some((self.add(Node::Local(function, name)), qualifiers))
    }

    /// It tells local names of one spelling apart.
    fn skip_discriminator(&mut self) {
        if self.peek(1).is_ascii_digit() && self.eat("_") {
            self.take(1);
        } else if self.peek(2).is_ascii_digit() && self.eat("__") && self.digits().len() > 1 {
            self.eat("_");
        }
    }

    fn ordinal(&mut self) -> Option<Id> {
        self.index(10).map(|index| self.add(Node::Number(index + 1)))
    }

    pub(super) fn name_in(&mut self, scope: Option<Id>) -> Option<Id> {
        let name = self.unqualified_name()?;
        let name = self.with_tags(name)?;
        Some(scope.map_or(name, |scope| self.add(Node::Nested(scope, name))))
    }

    fn with_tags(&mut self, mut name: Id) -> Option<Id> {
        let class = self.class;
        for _ in 0..super::MAX_DEPTH {
            if !self.eat("B") {
                self.class = class;
                return Some(name);
            }
            let tag = self.identifier()?;
            name = self.add(Node::Tagged(name, tag));
        }
        None
    }

    fn unqualified_name(&mut self) -> Option<Id> {
        match (self.peek(0), self.peek(1)) {
            (b'0'..=b'9', _) => self.identifier(),
            (b'L', _) => {
                let name = self.expect("L").and_then(|()| self.identifier())?;
                self.skip_discriminator();
                Some(name)
            }
            (b'C', b'I') => {
                self.take(3).and_then(|_| self.ty())?;
                Some(self.add(Node::Structor("", self.class)))
            }
            (b'C', b'1'..=b'5') => self.take(2).map(|_| self.add(Node::Structor("", self.class))),
            (b'D', b'0'..=b'5') => self.take(2).map(|_| self.add(Node::Structor("~", self.class))),
            _ if self.eat("DC") => {
                let bindings = self.until("E", Self::identifier).map(|names| self.add(Node::List(names)))?;
                Some(self.format("[$]", &[bindings]))
            }
            _ if self.eat("Ut") => self.fill("{unnamed type#$}", &[Self::ordinal]),
            _ if self.eat("Ul") => {
                let parameters = self.parameters().map(|parameters| self.add(Node::List(parameters)))?;
                let index = self.expect("E").and_then(|()| self.index(10))?;
                Some(self.add(Node::Lambda(parameters, index + 1)))
            }
            _ => self.operator_name(),
        }
    }

    fn operator_name(&mut self) -> Option<Id> {
        self.eat("on");
        if self.eat("cv") {
            let outer = mem::replace(&mut self.in_conversion, true);
            let target = self.ty()?;
            self.in_conversion = outer;
            return Some(self.add(Node::Conversion(target)));
        }
        if self.eat("li") {
            return self.fill("operator\"\" $", &[Self::identifier]);
        }
        let (symbol, _) = self.look_up(&OPERATORS)?;
        let text = if symbol.starts_with(char::is_alphabetic) { "operator $" } else { "operator$" };
        let symbol = self.add(Node::Keyword(symbol.trim_end()));
        Some(self.format(text, &[symbol]))
    }

    pub(super) fn identifier(&mut self) -> Option<Id> {
        let len = self.digits().parse().ok().filter(|&len| len > 0)?;
        let name = self.take(len)?;
        let is_anonymous =
            matches!(name.strip_prefix("_GLOBAL_").map(str::as_bytes), Some([b'_' | b'.' | b'$', b'N', ..]));
        self.class = if is_anonymous { "(anonymous namespace)" } else { name };
        Some(self.add(Node::Identifier(self.class)))
    }

    pub(super) fn substitution(&mut self) -> Option<Id> {
        if let Some((text, class)) = self.look_up(&ABBREVIATIONS) {
            self.class = class;
            let name = self.add(Node::Keyword(text));
            return if self.peek(0) == b'B' {
                self.with_tags(name).map(|name| self.remember(name))
            } else {
                Some(name)
            };
        }
        let index = self.expect("S").and_then(|()| self.index(36))?;
        self.substitutions.get(index).copied()
    }

    /// Adds template arguments to a name, if any come next.
    pub(super) fn with_arguments(&mut self, name: Id) -> Option<Id> {
        if !self.eat("I") {
            return Some(name);
        }
        let outer = (self.class, mem::take(&mut self.in_conversion));
        let arguments = self.until("E", Self::argument)?;
        (self.class, self.in_conversion) = outer;
        Some(self.add(Node::Template(name, arguments)))
    }

    pub(super) fn argument(&mut self) -> Option<Id> {
        match self.peek(0) {
            b'L' => self.expression(),
            b'X' => self.expect("X").and_then(|()| self.expression()).filter(|_| self.eat("E")),
            b'I' | b'J' => {
                let pack = self.take(1).and_then(|_| self.deeper(|parser| parser.until("E", Self::argument)))?;
                Some(self.add(Node::Pack(pack)))
            }
            _ => self.ty(),
        }
    }
}
