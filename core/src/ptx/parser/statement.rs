//! Function bodies: scopes, labels and the directives that may stand among instructions.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::{Parser, Result};
use crate::ptx::ast::{Block, BranchTarget, FunctionKind, Label, Linkage, Statement};
use crate::ptx::lexer::Token;
use crate::ptx::limits::STATEMENT_ELEMENTS;
use crate::ptx::{Check, Definition, Span};

impl<'a> Parser<'a> {
    /// A function's body, from its `{`.
    pub fn body(&mut self) -> Result<Block<'a>> {
        Ok(self.block(0)?.0)
    }

    /// Passes over the body of the function that begins at `start`.
    pub fn locate_body(&mut self, start: Span, check: Check) -> Result<Definition> {
        let elements_left = self.elements_left;
        let end = match check {
            Check::Syntax => self.block(0)?.1,
            Check::Lazy => self.skip_braces()?,
        };
        // Its tree is gone again.
        self.elements_left = elements_left;
        Ok(Definition { start, end })
    }

    /// Passes over braces unread, and returns the offset just past them.
    pub fn skip_braces(&mut self) -> Result<u32> {
        if !self.at(Token::OpenBrace) {
            return Err(self.unexpected("`{`"));
        }
        self.lexer.skip_braces().ok_or_else(|| self.never_closed(self.span()))
    }

    /// A scope, and the offset just past it.
    fn block(&mut self, depth: usize) -> Result<(Block<'a>, u32)> {
        let (brace, depth) = (self.span(), self.deeper(depth)?);
        self.expect(Token::OpenBrace, "`{`")?;
        let mut statements = Vec::new();
        loop {
            self.count(STATEMENT_ELEMENTS)?;
            match self.lexer.token() {
                Token::CloseBrace => break,
                Token::End => return Err(self.never_closed(brace)),
                Token::OpenBrace => statements.push(Statement::Block(self.block(depth)?.0)),
                _ => self.statement(&mut statements)?,
            }
        }
        let end = self.span().offset + 1;
        self.take();
        Ok((statements, end))
    }

    // Not inlined, to keep the frame of the recursive `block` small.
    #[inline(never)]
    fn statement(&mut self, statements: &mut Block<'a>) -> Result<()> {
        let span = self.span();
        let statement = if self.at(Token::Name) {
            let name = self.take();
            if self.eat(Token::Colon) {
                self.labelled(Label { span, name })?
            } else {
                Statement::Instruction(self.instruction(span, None, name)?)
            }
        } else if self.eat(Token::At) {
            Statement::Instruction(self.guarded_instruction()?)
        } else if self.eat_dotted("loc") {
            Statement::Loc(self.loc()?)
        } else if self.eat_dotted("loc_intermediate") {
            return self.position().map(drop);
        } else if self.eat_dotted("pragma") {
            Statement::Pragma(self.pragma()?)
        } else if self.eat_dotted("target") {
            Statement::Target(self.separated(Self::name)?)
        } else if self.at(Token::Dwarf) {
            Statement::Dwarf(self.dwarf())
        } else {
            return self.local_declaration(statements);
        };
        statements.push(statement);
        Ok(())
    }

    fn local_declaration(&mut self, statements: &mut Block<'a>) -> Result<()> {
        let span = self.span();
        let linkage = self.eat_keyword(Linkage::from_keyword);
        if self.eat_dotted("func") {
            let function = self.function_head(span, linkage, FunctionKind::Func)?;
            self.semicolon()?;
            statements.push(Statement::Function(Box::new(function)));
        } else {
            let variables = self.variables(linkage, "an instruction, a declaration or `}`")?;
            statements.extend(variables.into_iter().map(|variable| Statement::Variable(Box::new(variable))));
        }
        Ok(())
    }

    /// What follows `label:` (11.3).
    fn labelled(&mut self, label: Label<'a>) -> Result<Statement<'a>> {
        let statement = if self.eat_dotted("branchtargets") {
            let target = |parser: &mut Self| Ok(BranchTarget { name: parser.name()?, count: parser.name_count()? });
            Statement::BranchTargets(label, self.separated(target)?)
        } else if self.eat_dotted("calltargets") {
            Statement::CallTargets(label, self.separated(Self::name)?)
        } else if self.eat_dotted("callprototype") {
            Statement::CallPrototype(label, Box::new(self.signature(Self::name_or_sink)?.1))
        } else {
            return Ok(Statement::Label(label));
        };
        self.semicolon()?;
        Ok(statement)
    }
}
