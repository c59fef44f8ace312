//! Module scope: the opening directives (11.1), and the heads of functions (11.2, 11.4, 11.7).

use alloc::vec::Vec;

use super::{Parser, Result};
use crate::ptx::Span;
use crate::ptx::ast::{
    Attributes, CountDirective, FlagDirective, Function, FunctionKind, Item, Linkage, Module, Section, ShapeDirective,
    Signature, Tuning, Variable, Version,
};
use crate::ptx::lexer::Token;
use crate::ptx::limits::{DECLARATION_ELEMENTS, STATEMENT_ELEMENTS};

impl<'a> Parser<'a> {
    /// A module. The caller decides how much to read and keep of the bulky parts: `body` is given
    /// where its function starts, `section` its name, and both begin at a `{`.
    pub fn module<Body>(
        &mut self,
        body: impl Fn(&mut Self, Span) -> Result<Body>,
        section: impl Fn(&mut Self, &'a str) -> Result<Option<Section<'a>>>,
    ) -> Result<Module<'a, Body>> {
        let mut module = self.module_head()?;
        let items = &mut module.items;
        while !self.at(Token::End) {
            let span = self.span();
            self.count(STATEMENT_ELEMENTS)?;
            if self.eat_dotted("target") {
                module.targets.extend(self.separated(Self::name)?);
            } else if self.eat_dotted("pragma") {
                items.push(Item::Pragma(self.pragma()?));
            } else if self.eat_dotted("file") {
                items.push(Item::File(self.file()?));
            } else if self.eat_dotted("section") {
                let name = self.label_or_section()?;
                items.extend(section(self, name)?.map(Item::Section));
            } else if self.eat_dotted("nv_intermediate_source_section") {
                self.intermediate_sources()?;
            } else if self.eat_dotted("metadata_section") {
                self.metadata()?;
            } else if self.eat_dotted("alias") {
                let name = self.name()?;
                self.expect(Token::Comma, "`,`")?;
                items.push(Item::Alias { span, name, target: self.name()? });
                self.semicolon()?;
            } else if self.at(Token::Dwarf) {
                items.push(Item::Dwarf(self.dwarf()));
            } else if let Some(directive @ ("version" | "address_size")) = self.dotted() {
                return Err(self.error(span, format_args!("`.{directive}` stands once, at the start of the module")));
            } else {
                let linkage = self.eat_keyword(Linkage::from_keyword);
                match self.eat_keyword(FunctionKind::from_keyword) {
                    Some(kind) => items.push(Item::Function(self.function(span, linkage, kind, &body)?)),
                    None => {
                        let variables = self.variables(linkage, "a directive, a variable or a function")?;
                        items.extend(variables.into_iter().map(Item::Variable));
                    }
                }
            }
        }
        Ok(module)
    }

    /// One function from its first word, with its body.
    pub fn definition(&mut self) -> Result<Function<'a>> {
        let span = self.span();
        let linkage = self.eat_keyword(Linkage::from_keyword);
        let kind = self.eat_keyword(FunctionKind::from_keyword).ok_or_else(|| self.unexpected("a function"))?;
        self.function(span, linkage, kind, |parser, _| parser.body())
    }

    fn module_head<Body>(&mut self) -> Result<Module<'a, Body>> {
        let span = self.span();
        if !self.eat_dotted("version") {
            return Err(self.unexpected("`.version` at the start of a PTX module"));
        }
        let version = version(self.lexer.text()).ok_or_else(|| self.unexpected("a version such as 9.0"))?;
        self.take();
        if self.dotted() != Some("target") {
            return Err(self.unexpected("`.target`"));
        }
        let mut targets = Vec::new();
        while self.eat_dotted("target") {
            targets.extend(self.separated(Self::name)?);
        }
        let address_size = self.eat_dotted("address_size").then(|| self.address_size()).transpose()?;
        Ok(Module { span, version, targets, address_size, items: Vec::new() })
    }

    fn address_size(&mut self) -> Result<u32> {
        let span = self.span();
        match self.integer()? {
            bits @ (32 | 64) => Ok(bits),
            bits => Err(self.error(span, format_args!("the address size is 32 or 64, not {bits}"))),
        }
    }

    /// What follows `.entry` or `.func` at module scope.
    fn function<Body>(
        &mut self,
        span: Span,
        linkage: Option<Linkage>,
        kind: FunctionKind,
        body: impl Fn(&mut Self, Span) -> Result<Body>,
    ) -> Result<Function<'a, Body>> {
        let mut function = self.function_head(span, linkage, kind)?;
        if self.at(Token::OpenBrace) {
            function.body = Some(body(self, span)?);
        } else {
            self.expect(Token::Semicolon, "`{` or `;`")?;
        }
        Ok(function)
    }

    /// What follows `.entry` or `.func`, up to the body.
    pub(super) fn function_head<Body>(
        &mut self,
        span: Span,
        linkage: Option<Linkage>,
        kind: FunctionKind,
    ) -> Result<Function<'a, Body>> {
        self.count(DECLARATION_ELEMENTS)?;
        let mut attributes = Attributes::default();
        while self.eat_dotted("attribute") {
            self.attributes(&mut attributes)?;
        }
        if kind == FunctionKind::Entry && !self.at(Token::Name) {
            return Err(self.unexpected("the kernel's name"));
        }
        let (name, signature) = self.signature(Self::name)?;
        Ok(Function { span, linkage, kind, attributes, name, signature, body: None })
    }

    /// `(results) name (parameters) directives`, of which only the name is required.
    pub(super) fn signature(&mut self, name: fn(&mut Self) -> Result<&'a str>) -> Result<(&'a str, Signature<'a>)> {
        let results = self.parameters()?;
        let name = name(self)?;
        let parameters = self.parameters()?;
        let tuning = self.repeated(Self::tuning)?;
        Ok((name, Signature { results, parameters, tuning }))
    }

    fn parameters(&mut self) -> Result<Vec<Variable<'a>>> {
        if self.eat(Token::OpenParen) { self.list_until(Token::CloseParen, Self::parameter) } else { Ok(Vec::new()) }
    }

    fn tuning(&mut self) -> Result<Option<Tuning<'a>>> {
        while self.eat_dotted("language") {
            self.languages()?;
        }
        Ok(if let Some(directive) = self.eat_keyword(ShapeDirective::from_keyword) {
            let x = self.integer()?;
            let mut next = || if self.eat(Token::Comma) { self.integer() } else { Ok(1) };
            Some(Tuning::Shape(directive, [x, next()?, next()?]))
        } else if let Some(directive) = self.eat_keyword(CountDirective::from_keyword) {
            Some(Tuning::Count(directive, self.integer()?))
        } else if self.eat_dotted("pragma") {
            Some(Tuning::Pragma(self.pragma()?))
        } else {
            self.eat_keyword(FlagDirective::from_keyword).map(Tuning::Flag)
        })
    }
}

fn version(text: &str) -> Option<Version> {
    let (major, minor) = text.split_once('.')?;
    Some(Version { major: major.parse().ok()?, minor: minor.parse().ok()? })
}
