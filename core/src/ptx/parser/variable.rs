//! Declarations of variables and parameters, with their initialisers (5.1.6, 5.3, 5.4).

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::{Parser, Result};
use crate::ptx::ast::{Attributes, Constant, Initializer, Linkage, Pointer, StateSpace, Symbol, Type, Variable};
use crate::ptx::lexer::Token;
use crate::ptx::limits::{DECLARATION_ELEMENTS, STATEMENT_ELEMENTS};

impl<'a> Parser<'a> {
    /// A declaration after its linkage, up to and including the `;`. `expected` describes what else
    /// could have stood here.
    pub(super) fn variables(&mut self, linkage: Option<Linkage>, expected: &str) -> Result<Vec<Variable<'a>>> {
        let common = self.specifiers(linkage, expected)?;
        let mut variables = Vec::new();
        self.separated(|parser| {
            let mut variable = Variable { span: parser.span(), name: parser.name()?, ..common.clone() };
            variable.count = parser.name_count()?;
            if variable.count.is_none() {
                variable.dimensions = parser.dimensions()?;
                variable.initializer = parser.eat(Token::Assign).then(|| parser.initializer(0)).transpose()?;
            }
            let spelled = variable.count.take_if(|_| variable.space != StateSpace::Reg);
            parser.count(DECLARATION_ELEMENTS * u64::from(spelled.unwrap_or(1)))?;
            match spelled {
                Some(count) => variables.extend(parser.spell_out(variable, count)?),
                None => variables.push(variable),
            }
            Ok(())
        })?;
        self.expect(Token::Semicolon, "`,` or `;`")?;
        Ok(variables)
    }

    /// A variable for each name of `run<count>`.
    fn spell_out(&self, run: Variable<'a>, count: u32) -> Result<impl Iterator<Item = Variable<'a>> + use<'a>> {
        let Some(names) = self.numbered.spell(run.span.offset, run.name, count) else {
            let cause = format_args!("the numbered names of variables take over {} bytes", self.numbered.limit);
            return Err(self.error(run.span, cause));
        };
        Ok(names.map(move |name| Variable { name, ..run.clone() }))
    }

    pub(super) fn parameter(&mut self) -> Result<Variable<'a>> {
        let span = self.span();
        self.count(STATEMENT_ELEMENTS)?;
        let common = self.specifiers(None, "`.param` or `.reg`")?;
        if !matches!(common.space, StateSpace::Param | StateSpace::Reg) {
            return Err(self.error(span, "a parameter is in `.param` or `.reg`"));
        }
        Ok(Variable {
            pointer: self.eat_dotted("ptr").then(|| self.pointer()).transpose()?,
            span: self.span(),
            name: self.name_or_sink()?,
            dimensions: self.dimensions()?,
            ..common
        })
    }

    pub(super) fn name_or_sink(&mut self) -> Result<&'a str> {
        if self.at(Token::Sink) { Ok(self.take()) } else { self.name() }
    }

    /// The `<N>` that may follow a name.
    pub(super) fn name_count(&mut self) -> Result<Option<u32>> {
        if !self.eat(Token::Less) {
            return Ok(None);
        }
        let count = self.integer()?;
        self.expect(Token::Greater, "`>`")?;
        Ok(Some(count))
    }

    /// What follows `.attribute`.
    pub(super) fn attributes(&mut self, attributes: &mut Attributes) -> Result<()> {
        self.expect(Token::OpenParen, "`(`")?;
        self.list_until(Token::CloseParen, |parser| {
            if parser.eat_dotted("managed") {
                attributes.managed = true;
            } else if parser.eat_dotted("unified") {
                parser.expect(Token::OpenParen, "`(`")?;
                let upper = parser.integer_expression()?;
                parser.expect(Token::Comma, "`,`")?;
                attributes.unified = Some((upper, parser.integer_expression()?));
                parser.expect(Token::CloseParen, "`)`")?;
            } else {
                return Err(parser.unexpected("`.managed` or `.unified`"));
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Everything up to and including the type, as a variable that has no name yet. The state space,
    /// alignment and attributes come in any order.
    fn specifiers(&mut self, linkage: Option<Linkage>, expected: &str) -> Result<Variable<'a>> {
        let (mut space, mut align, mut attributes) = (None, None, Attributes::default());
        loop {
            if self.eat_dotted("align") {
                align = align.max(Some(self.alignment()?));
            } else if self.eat_dotted("attribute") {
                self.attributes(&mut attributes)?;
            } else if let Some(found) =
                self.eat_keyword(|word| StateSpace::from_keyword(word).filter(|_| space.is_none()))
            {
                space = Some(found);
            } else {
                break;
            }
        }
        Ok(Variable {
            span: self.span(),
            linkage,
            space: space.ok_or_else(|| self.unexpected(expected))?,
            attributes,
            align,
            lanes: self.eat_keyword(vector_lanes).unwrap_or(1),
            ty: self.eat_keyword(Type::from_keyword).ok_or_else(|| self.unexpected("a type"))?,
            pointer: None,
            name: "",
            count: None,
            dimensions: Vec::new(),
            initializer: None,
        })
    }

    /// What follows `.align`.
    fn alignment(&mut self) -> Result<u32> {
        let span = self.span();
        let bytes: u32 = self.integer()?;
        if !bytes.is_power_of_two() {
            return Err(self.error(span, format_args!("the alignment {bytes} is not a power of two")));
        }
        Ok(bytes)
    }

    /// What follows `.ptr`.
    fn pointer(&mut self) -> Result<Pointer> {
        let space = self.eat_keyword(StateSpace::from_keyword);
        Ok(Pointer { space, align: self.eat_dotted("align").then(|| self.alignment()).transpose()? })
    }

    fn dimensions(&mut self) -> Result<Vec<Option<u64>>> {
        let mut dimensions = Vec::new();
        while self.at(Token::OpenBracket) {
            self.deeper(dimensions.len())?;
            self.count(1)?;
            self.take();
            let omitted = dimensions.is_empty() && self.at(Token::CloseBracket);
            dimensions.push((!omitted).then(|| self.extent()).transpose()?);
            self.expect(Token::CloseBracket, "`]`")?;
        }
        Ok(dimensions)
    }

    fn extent(&mut self) -> Result<u64> {
        let span = self.span();
        match self.constant()? {
            Constant::Signed(extent @ 0..) => Ok(extent.cast_unsigned()),
            Constant::Unsigned(extent) => Ok(extent),
            _ => Err(self.error(span, "the size of an array is an integer that is not negative")),
        }
    }

    fn initializer(&mut self, depth: usize) -> Result<Initializer<'a>> {
        if !self.at(Token::OpenBrace) {
            return self.initial_value();
        }
        let depth = self.deeper(depth)?;
        self.take();
        let elements = self.list_until(Token::CloseBrace, |parser| {
            if !(parser.at(Token::Name) && parser.lexer.peek() == Token::Assign) {
                return parser.initializer(depth);
            }
            let member = parser.take();
            parser.take();
            Ok(Initializer::Member(Box::new((member, parser.initial_value()?))))
        })?;
        Ok(Initializer::List(elements))
    }

    fn initial_value(&mut self) -> Result<Initializer<'a>> {
        if self.at(Token::Name) {
            return self.symbol(None);
        }
        if !(self.at(Token::Number) && self.lexer.peek() == Token::OpenParen) {
            return self.constant().map(Initializer::Constant);
        }
        let span = self.span();
        let mask: u64 = self.integer()?;
        let byte = (0..8).find(|byte| mask == 0xff << (8 * byte));
        let byte = byte.ok_or_else(|| self.error(span, "a mask selects one whole byte, as 0xFF00 does"))?;
        self.take();
        let value = if self.at(Token::Name) {
            self.symbol(Some(byte))?
        } else {
            Initializer::Constant(Constant::Unsigned((self.integer_expression()? & mask) >> (8 * byte)))
        };
        self.expect(Token::CloseParen, "`)`")?;
        Ok(value)
    }

    fn symbol(&mut self, byte: Option<u8>) -> Result<Initializer<'a>> {
        let mut name = self.name()?;
        let generic = name == "generic" && self.eat(Token::OpenParen);
        if generic {
            name = self.name()?;
            self.expect(Token::CloseParen, "`)`")?;
        }
        Ok(Initializer::Symbol(Box::new(Symbol { name, generic, offset: self.offset()?.unwrap_or(0), byte })))
    }
}

fn vector_lanes(keyword: &str) -> Option<u8> {
    match keyword {
        "v2" => Some(2),
        "v4" => Some(4),
        _ => None,
    }
}
