//! Types.

use alloc::vec::Vec;

use super::super::tree::{Id, Modifier, Node, Qualifiers, Signature, qualifier};
use super::Parser;

#[rustfmt::skip]
const BUILTINS: [(&str, &str); 32] = [
    ("v", "void"), ("w", "wchar_t"), ("b", "bool"), ("c", "char"), ("a", "signed char"), ("h", "unsigned char"),
    ("s", "short"), ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"), ("l", "long"), ("m", "unsigned long"),
    ("x", "long long"), ("y", "unsigned long long"), ("n", "__int128"), ("o", "unsigned __int128"), ("f", "float"),
    ("d", "double"), ("e", "long double"), ("g", "__float128"), ("z", "..."), ("Dd", "decimal64"), ("De", "decimal128"),
    ("Df", "decimal32"), ("Dh", "half"), ("Di", "char32_t"), ("Ds", "char16_t"), ("Du", "char8_t"), ("Da", "auto"),
    ("Dc", "decltype(auto)"), ("Dn", "decltype(nullptr)"), ("DF16b", "std::bfloat16_t"),
];

const MODIFIERS: [(&str, Modifier); 5] = [
    ("P", Modifier::Pointer),
    ("R", Modifier::Reference),
    ("O", Modifier::RvalueReference),
    ("C", Modifier::Qualifier(" _Complex")),
    ("G", Modifier::Qualifier(" _Imaginary")),
];

impl<'n> Parser<'n> {
    pub(super) fn ty(&mut self) -> Option<Id> {
        if let Some(keyword) = self.look_up(&BUILTINS) {
            return Some(self.add(Node::Keyword(keyword)));
        }
        if self.eat("DF") {
            let bits = self.size()?;
            return self.look_up(&[("_", "_Float$"), ("x", "_Float$x")]).map(|text| self.format(text, &[bits]));
        }
        if self.peek(0) == b'S' && self.peek(1) != b't' {
            let known = self.substitution()?;
            let ty = self.deeper(|parser| parser.with_arguments(known))?;
            return Some(if ty == known { ty } else { self.remember(ty) });
        }
        self.deeper(Self::new_type).map(|ty| self.remember(ty))
    }

    /// A type that later ones can refer to.
    fn new_type(&mut self) -> Option<Id> {
        let letters = self.qualifier_letters();
        if matches!((self.peek(0), self.peek(1)), (b'F', _) | (b'D', b'o' | b'O' | b'w')) {
            return self.function_type(letters);
        }
        if !letters.is_empty() {
            let (ty, qualifiers) = (self.ty()?, letters.bytes().rev().filter_map(qualifier));
            return Some(qualifiers.fold(ty, |ty, word| self.add(Node::Modified(ty, Modifier::Qualifier(word)))));
        }
        let node = if let Some(modifier) = self.look_up(&MODIFIERS) {
            Node::Modified(self.ty()?, modifier)
        } else if self.eat("M") {
            let class = self.ty()?;
            Node::Modified(self.ty()?, Modifier::Member(class))
        } else if self.eat("A") {
            let length = self.length()?;
            Node::Array(self.ty()?, length)
        } else if self.eat("Dv") {
            self.eat("_");
            let length = self.length()?;
            Node::Format("$ __vector($)", [self.ty()?, length].into())
        } else if self.eat("Dp") {
            Node::Expansion(self.ty()?)
        } else if self.peek(1).is_ascii_digit() && self.eat("U") {
            let vendors = self.identifier().and_then(|name| self.with_arguments(name))?;
            Node::Format("$ $", [self.ty()?, vendors].into())
        } else {
            return self.named_type();
        };
        Some(self.add(node))
    }

    fn named_type(&mut self) -> Option<Id> {
        match self.peek(0) {
            b'D' => self.decltype(),
            b'T' => {
                let parameter = self.template_parameter()?;
                if self.peek(0) != b'I' || self.in_conversion {
                    return Some(parameter);
                }
                self.remember(parameter);
                self.with_arguments(parameter)
            }
            b'u' => self.expect("u").and_then(|()| self.identifier()).and_then(|name| self.with_arguments(name)),
            b'0'..=b'9' | b'L' | b'N' | b'S' | b'U' | b'Z' => self.name(),
            _ => None,
        }
    }

    pub(super) fn qualifier_letters(&mut self) -> &'n str {
        self.take_while(|letter| qualifier(letter).is_some())
    }

    fn size(&mut self) -> Option<Id> {
        let size = self.digits().parse().ok()?;
        Some(self.add(Node::Number(size)))
    }

    /// That of an array or a vector.
    fn length(&mut self) -> Option<Id> {
        let length = match self.peek(0) {
            b'_' => self.add(Node::Keyword("")),
            b'0'..=b'9' => self.size()?,
            _ => self.expression()?,
        };
        self.expect("_").map(|()| length)
    }

    fn function_type(&mut self, letters: &'n str) -> Option<Id> {
        let exceptions = if self.eat("Do") {
            Some(self.add(Node::Keyword(" noexcept")))
        } else if self.eat("DO") {
            Some(self.fill(" noexcept($)", &[Self::expression]).filter(|_| self.eat("E"))?)
        } else if self.eat("Dw") {
            let types = self.until("E", Self::ty).map(|types| self.add(Node::List(types)))?;
            Some(self.format(" throw($)", &[types]))
        } else {
            None
        };
        self.expect("F")?;
        self.eat("Y");
        let (result, parameters) = (Some(self.ty()?), self.parameters()?);
        let reference = self.look_up(&[("E", ""), ("RE", " &"), ("OE", " &&")])?;
        let qualifiers = Qualifiers { letters, reference };
        Some(self.add(Node::FunctionType(Signature { result, parameters, qualifiers, exceptions })))
    }

    pub(super) fn parameters(&mut self) -> Option<Vec<Id>> {
        let mut types = Vec::from([self.ty()?]);
        while !matches!((self.peek(0), self.peek(1)), (0 | b'E' | b'.', _) | (b'R' | b'O', b'E')) {
            types.push(self.ty()?);
        }
        if matches!(types[..], [only] if matches!(self.nodes[only], Node::Keyword("void"))) {
            types.clear();
        }
        Some(types)
    }

    pub(super) fn template_parameter(&mut self) -> Option<Id> {
        let index = self.expect("T").and_then(|()| self.index(10))?;
        Some(self.add(Node::TemplateParameter(index)))
    }

    pub(super) fn decltype(&mut self) -> Option<Id> {
        self.expect("Dt").or_else(|| self.expect("DT"))?;
        self.fill("decltype ($)", &[Self::expression]).filter(|_| self.eat("E"))
    }
}
