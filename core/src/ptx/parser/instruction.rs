//! Instructions and their operands (4.3.2, chapter 6). Nothing here recurses.

use alloc::boxed::Box;

use super::{Parser, Result};
use crate::ptx::Span;
use crate::ptx::ast::{Address, Guard, Instruction, Operand};
use crate::ptx::lexer::Token;

/// Every opcode of PTX ISA 9.5, sorted.
#[rustfmt::skip]
pub const OPCODES: &[&str] = &[
    "abs", "activemask", "add", "addc", "alloca", "and", "applypriority", "atom", "bar", "barrier", "bfe", "bfi",
    "bfind", "bmsk", "bra", "brev", "brkpt", "brx", "call", "clmad", "clusterlaunchcontrol", "clz", "cnot",
    "copysign", "cos", "cp", "createpolicy", "cvt", "cvta", "discard", "div", "dp2a", "dp4a", "elect", "ex2", "exit",
    "fabric", "fence", "fma", "fns", "getctarank", "griddepcontrol", "isspacep", "istypep", "ld", "ldmatrix", "ldu",
    "lg2", "lop3", "mad", "mad24", "madc", "mapa", "match", "max", "mbarrier", "membar", "min", "mma", "mov",
    "movmatrix", "mul", "mul24", "multimem", "nanosleep", "neg", "not", "or", "pmevent", "popc", "prefetch",
    "prefetchu", "prmt", "rcp", "red", "redux", "rem", "ret", "rsqrt", "sad", "selp", "set", "setmaxnreg", "setp",
    "shf", "shfl", "shl", "shr", "sin", "slct", "spcompress", "spdecompress", "sqrt", "st", "stackrestore",
    "stacksave", "stmatrix", "sub", "subc", "suld", "suq", "sured", "sust", "szext", "tanh", "tcgen05", "tensormap",
    "testp", "tex", "tld4", "trace", "trap", "txq", "vabsdiff", "vabsdiff2", "vabsdiff4", "vadd", "vadd2", "vadd4",
    "vavrg2", "vavrg4", "vmad", "vmax", "vmax2", "vmax4", "vmin", "vmin2", "vmin4", "vote", "vset", "vset2", "vset4",
    "vshl", "vshr", "vsub", "vsub2", "vsub4", "wgmma", "wmma", "xor",
];

impl<'a> Parser<'a> {
    /// What follows `@`.
    pub(super) fn guarded_instruction(&mut self) -> Result<Instruction<'a>> {
        let guard = Guard { negated: self.eat(Token::Bang), name: self.expect(Token::Name, "a predicate")? };
        let span = self.span();
        let opcode = self.expect(Token::Name, "an opcode")?;
        self.instruction(span, Some(guard), opcode)
    }

    /// What follows an opcode.
    pub(super) fn instruction(
        &mut self,
        span: Span,
        guard: Option<Guard<'a>>,
        opcode: &'a str,
    ) -> Result<Instruction<'a>> {
        if OPCODES.binary_search(&opcode).is_err() {
            return Err(self.error(span, format_args!("unknown opcode `{opcode}`")));
        }
        let modifiers = self.repeated(|parser| Ok(parser.eat_keyword(Some)))?;
        let operands = self.list_until(Token::Semicolon, |parser| {
            // In any other instruction a parenthesis opens a constant expression.
            if opcode == "call" && parser.eat(Token::OpenParen) {
                return parser.list_until(Token::CloseParen, Self::vector_or_scalar).map(Operand::List);
            }
            parser.operand()
        })?;
        Ok(Instruction { span, guard, opcode, modifiers, operands })
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        if self.eat(Token::OpenBracket) {
            return self.bracketed();
        }
        let first = self.vector_or_scalar()?;
        if !self.eat(Token::Bar) {
            return Ok(first);
        }
        let second = if self.eat(Token::Sink) { Operand::Sink } else { Operand::Name(self.name()?) };
        Ok(Operand::Pair(Box::new(first), Box::new(second)))
    }

    /// What follows the `[` of an operand.
    fn bracketed(&mut self) -> Result<Operand<'a>> {
        let mut address = self.address()?;
        if let (Some(base), true) = (address.base, self.at(Token::Comma)) {
            self.take();
            let mut operands = self.separated(Self::vector_or_scalar)?;
            self.expect(Token::CloseBracket, "`,` or `]`")?;
            let first = if address.offset == 0 { Operand::Name(base) } else { Operand::Offset(base, address.offset) };
            operands.insert(0, first);
            return Ok(Operand::Coordinates(operands));
        }
        self.expect(Token::CloseBracket, "`]`")?;
        address.unified = self.eat_dotted("unified");
        Ok(Operand::Address(address))
    }

    fn address(&mut self) -> Result<Address<'a>> {
        let base = self.at(Token::Name).then(|| self.take());
        let offset = match base {
            Some(_) => self.offset()?.unwrap_or(0),
            None => self.integer_expression()?.cast_signed(),
        };
        Ok(Address { base, offset, unified: false })
    }

    fn vector_or_scalar(&mut self) -> Result<Operand<'a>> {
        if !self.eat(Token::OpenBrace) {
            return self.scalar();
        }
        let elements = self.separated(Self::scalar)?;
        self.expect(Token::CloseBrace, "`,` or `}`")?;
        Ok(Operand::Vector(elements))
    }

    fn scalar(&mut self) -> Result<Operand<'a>> {
        match self.lexer.token() {
            Token::Name => self.named(),
            Token::Sink => {
                self.take();
                Ok(Operand::Sink)
            }
            Token::Bang if self.lexer.peek() == Token::Name => {
                self.take();
                Ok(Operand::Not(self.take()))
            }
            Token::Minus if self.lexer.peek() == Token::Name => {
                self.take();
                Ok(Operand::Negate(Box::new(self.named()?)))
            }
            Token::Number
            | Token::WarpSize
            | Token::OpenParen
            | Token::Plus
            | Token::Minus
            | Token::Bang
            | Token::Tilde => self.constant().map(Operand::Constant),
            _ => Err(self.unexpected("an operand")),
        }
    }

    fn named(&mut self) -> Result<Operand<'a>> {
        let name = self.name()?;
        if let Some(selector) = self.eat_keyword(|word| is_selector(word).then_some(word)) {
            return Ok(Operand::Select(name, selector));
        }
        if self.eat(Token::OpenBracket) {
            let index = self.address()?;
            self.expect(Token::CloseBracket, "`]`")?;
            return Ok(Operand::Element(name, index));
        }
        Ok(self.offset()?.map_or(Operand::Name(name), |offset| Operand::Offset(name, offset)))
    }
}

/// A vector's element (6.4.3), or the bytes or halves that a video instruction picks (9.7.18).
fn is_selector(word: &str) -> bool {
    match word.as_bytes() {
        [element] => b"xyzwrgba".contains(element),
        [b'b', bytes @ ..] => bytes.len() <= 4 && bytes.iter().all(|byte| (b'0'..=b'7').contains(byte)),
        [b'h', halves @ ..] => halves.len() <= 2 && halves.iter().all(|half| (b'0'..=b'3').contains(half)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn opcodes_are_sorted_for_binary_search() {
        assert!(super::OPCODES.is_sorted_by(|a, b| a < b));
    }
}
