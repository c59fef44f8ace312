//! Reads the text form. It resolves names and nothing more: the rules are `verify`'s.

use alloc::string::String;
use alloc::vec::Vec;

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::ReservedValue;
use hashbrown::HashMap;

use super::implied_type;
use super::lexer::{self, Cursor, Line, Token};
use crate::ir::{
    Access, Atomic, Binary, Block, Callee, Compare, Convert, Edge, Function, Module, Native, Op, Order, Point, Scope,
    Slot, SlotData, Space, Special, Terminator, Trap, Type, Unary, Value, Variable,
};

/// Why text is not IR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    pub line: usize,
    pub message: String,
}

/// Reads a module.
pub fn parse(text: &str) -> Result<Module, Error> {
    parse_within(text, u64::MAX)
}

/// The same, unless it has more than so many tokens. Each takes some dozens of bytes.
pub fn parse_within(text: &str, max_tokens: u64) -> Result<Module, Error> {
    let lines = lexer::lines(text, max_tokens)?;
    let mut module = Module::default();
    let mut rest = &lines[..];
    if let Some(first) = rest.split_off_first().filter(|line| line.tokens[0] == Token::Word("module")) {
        read_sizes(first.cursor(), &mut module)?;
    } else {
        rest = &lines;
    }

    let closes = |line: &Line| line.tokens == [Token::Mark("}")];
    let mut names = Vec::new();
    let mut bodies = Vec::new();
    for lines in rest.split_inclusive(closes) {
        let mut header = lines[0].cursor();
        header.expect("function")?;
        names.push(header.quoted()?);
        header.expect("{")?;
        header.finish()?;
        match lines {
            [_, body @ .., last] if closes(last) => bodies.push(body),
            _ => return Err(header.error("the function has no closing `}`")),
        }
    }
    // Of functions with one name, the first counts.
    let callees = names.iter().enumerate().rev().map(|(index, name)| (name.as_str(), Callee::new(index))).collect();
    for (name, body) in names.iter().zip(bodies) {
        module.functions.push(FunctionParser::new(name, &callees).read(body)?);
    }
    Ok(module)
}

fn read_sizes(mut cursor: Cursor, module: &mut Module) -> Result<(), Error> {
    cursor.expect("module")?;
    for (word, size) in
        [("params", &mut module.param_bytes), ("shared", &mut module.shared_bytes), ("local", &mut module.local_bytes)]
    {
        if cursor.eat(word) {
            *size = cursor.number()?;
        }
    }
    module.max_threads = cursor.eat("threads").then(|| cursor.number()).transpose()?;
    cursor.finish()
}

/// The entities of one kind, by name.
struct Names<'t, T>(HashMap<&'t str, T>);

impl<'t, T: Copy> Names<'t, T> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    fn define(&mut self, cursor: &Cursor, name: &'t str, entity: T) -> Result<(), Error> {
        match self.0.insert(name, entity) {
            None => Ok(()),
            Some(_) => Err(cursor.error(format_args!("`{name}` is defined twice"))),
        }
    }

    fn read(&self, cursor: &mut Cursor, what: &str) -> Result<T, Error> {
        cursor.word_as(what, |name| self.0.get(name).copied())
    }
}

enum Operand<'t> {
    Named(Value),
    Literal(&'t str, Option<Type>),
}

struct FunctionParser<'t> {
    function: Function,
    callees: &'t HashMap<&'t str, Callee>,
    values: Names<'t, Value>,
    blocks: Names<'t, Block>,
    variables: Names<'t, Variable>,
    slots: Names<'t, Slot>,
}

impl<'t> FunctionParser<'t> {
    fn new(name: &str, callees: &'t HashMap<&'t str, Callee>) -> Self {
        Self {
            function: Function::new(name),
            callees,
            values: Names::new(),
            blocks: Names::new(),
            variables: Names::new(),
            slots: Names::new(),
        }
    }

    /// Defines every name first, because a use may come before its definition in the text.
    fn read(mut self, lines: &[Line<'t>]) -> Result<Function, Error> {
        let mut blocks = Vec::new();
        for line in lines {
            let mut cursor = line.cursor();
            if line.tokens.last() == Some(&Token::Mark(":")) {
                blocks.push((self.label(&mut cursor)?, Vec::new(), cursor));
            } else if let Some((_, statements, _)) = blocks.last_mut() {
                statements.push((self.result(&mut cursor)?, cursor));
            } else {
                self.declaration(&mut cursor)?;
            }
        }
        for (block, mut statements, label) in blocks {
            let Some((None, mut end)) = statements.pop() else {
                return Err(label.error("the block has no terminator"));
            };
            for (result, mut cursor) in statements {
                let value = result.unwrap_or_else(|| self.function.add_value(Op::Param, Type::Void, 0));
                self.function.values[value].op = self.instruction(&mut cursor, self.function.ty(value))?;
                self.function.values[value].line = ptx_line(&mut cursor)?;
                self.function.blocks[block].body.push(value);
            }
            self.function.blocks[block].end = self.terminator(&mut end)?;
            self.function.blocks[block].end_line = ptx_line(&mut end)?;
        }
        Ok(self.function)
    }

    fn declaration(&mut self, cursor: &mut Cursor<'_, 't>) -> Result<(), Error> {
        if cursor.eat("variable") {
            let name = cursor.word()?;
            let variable = self.function.variables.push(cursor.annotation()?);
            self.variables.define(cursor, name, variable)?;
        } else if cursor.eat("slot") {
            let (name, bytes) = (cursor.word()?, cursor.number()?);
            cursor.expect("align")?;
            let slot = self.function.slots.push(SlotData { bytes, align: cursor.number()? });
            self.slots.define(cursor, name, slot)?;
        } else {
            return Err(cursor.expected("`variable`, `slot` or a label"));
        }
        cursor.finish()
    }

    fn label(&mut self, cursor: &mut Cursor<'_, 't>) -> Result<Block, Error> {
        let block = if self.blocks.0.is_empty() { self.function.entry() } else { self.function.add_block() };
        let name = cursor.word()?;
        self.blocks.define(cursor, name, block)?;
        cursor.parenthesised(|cursor| {
            let name = cursor.word()?;
            let param = self.function.add_param(block, cursor.annotation()?);
            self.values.define(cursor, name, param)
        })?;
        cursor.expect(":")?;
        cursor.finish().map(|()| block)
    }

    /// Reads `name: type =`, if the line starts so.
    fn result(&mut self, cursor: &mut Cursor<'_, 't>) -> Result<Option<Value>, Error> {
        if !matches!(cursor.rest, [_, Token::Mark(":" | "="), ..]) {
            return Ok(None);
        }
        let name = cursor.word()?;
        let value = self.function.add_value(Op::Param, cursor.annotation()?, 0);
        self.values.define(cursor, name, value)?;
        cursor.expect("=").map(|()| Some(value))
    }

    fn instruction(&mut self, cursor: &mut Cursor<'_, 't>, result: Type) -> Result<Op, Error> {
        let mut op = self.operation(cursor)?;
        let mut operands = Vec::new();
        if let Some(access) = op.access_mut() {
            cursor.expect("[")?;
            operands.push(self.operand(cursor)?);
            if cursor.eat("+") || matches!(cursor.rest, [Token::Number(_), ..]) {
                access.offset = cursor.number()?;
            }
            cursor.expect("]")?;
        } else if !matches!(cursor.rest, [] | [Token::Mark("@" | ","), ..]) {
            operands.push(self.operand(cursor)?);
        }
        while cursor.eat(",") {
            operands.push(self.operand(cursor)?);
        }

        if let Op::Call(_, arguments) = &mut op {
            arguments.resize(operands.len(), Value::reserved_value());
        }
        let mut wanted = 0;
        op.for_each_operand(|_| wanted += 1);
        if wanted != operands.len() {
            return Err(cursor.error(format_args!("expected {wanted} operands, found {}", operands.len())));
        }
        let sibling = operands.iter().find_map(|operand| match *operand {
            Operand::Named(value) => Some(self.function.ty(value)),
            Operand::Literal(..) => None,
        });
        let mut values = Vec::new();
        for (index, operand) in operands.into_iter().enumerate() {
            let implied = implied_type(&self.function, &op, result, index, sibling);
            values.push(self.resolve(cursor, operand, implied)?);
        }
        let mut values = values.into_iter();
        op.map_operands(|hole| values.next().unwrap_or(hole));
        Ok(op)
    }

    /// Reads an instruction up to its operands, which it leaves as holes.
    fn operation(&self, cursor: &mut Cursor<'_, 't>) -> Result<Op, Error> {
        Ok(if cursor.eat("get") {
            Op::Get(self.variables.read(cursor, "a variable")?)
        } else if cursor.eat("set") {
            Op::Set(self.variables.read(cursor, "a variable")?, Value::reserved_value())
        } else if cursor.eat("slot_address") {
            Op::SlotAddress(self.slots.read(cursor, "a slot")?)
        } else if cursor.eat("call") {
            Op::Call(self.callee(cursor)?, Vec::new())
        } else {
            cursor.word_as("an instruction", operation_of)?
        })
    }

    fn callee(&self, cursor: &mut Cursor) -> Result<Callee, Error> {
        if !matches!(cursor.rest, [Token::Quoted(_), ..]) {
            return cursor.word_as("a function", |word| numbered(word, "fn"));
        }
        let name = cursor.quoted()?;
        self.callees
            .get(name.as_str())
            .copied()
            .ok_or_else(|| cursor.error(format_args!("no function is named {name:?}")))
    }

    fn operand(&self, cursor: &mut Cursor<'_, 't>) -> Result<Operand<'t>, Error> {
        let Some(text) = cursor.take(|token| if let Token::Number(text) = token { Some(text) } else { None }) else {
            return self.values.read(cursor, "a value").map(Operand::Named);
        };
        let typed = matches!(cursor.rest, [Token::Mark(":"), ..]);
        Ok(Operand::Literal(text, typed.then(|| cursor.annotation()).transpose()?))
    }

    fn resolve(&mut self, cursor: &Cursor, operand: Operand, implied: Option<Type>) -> Result<Value, Error> {
        match operand {
            Operand::Named(value) => Ok(value),
            Operand::Literal(text, ty) => {
                let ty = ty.or(implied).ok_or_else(|| cursor.error(format_args!("`{text}` needs a type")))?;
                let bits = literal(text, ty).ok_or_else(|| cursor.error(format_args!("`{text}` is not a {ty}")))?;
                Ok(self.function.constant(ty, bits))
            }
        }
    }

    fn value(&mut self, cursor: &mut Cursor<'_, 't>, implied: Option<Type>) -> Result<Value, Error> {
        let operand = self.operand(cursor)?;
        self.resolve(cursor, operand, implied)
    }

    fn terminator(&mut self, cursor: &mut Cursor<'_, 't>) -> Result<Terminator, Error> {
        Ok(if cursor.eat("jump") {
            Terminator::Jump(self.edge(cursor)?)
        } else if cursor.eat("branch") {
            let condition = self.value(cursor, Some(Type::B1))?;
            let mut edge = || cursor.expect(",").and_then(|()| self.edge(cursor));
            Terminator::Branch(condition, [edge()?, edge()?])
        } else if cursor.eat("return") {
            Terminator::Return
        } else if cursor.eat("exit") {
            Terminator::Exit
        } else if cursor.eat("trap") {
            Terminator::Trap(cursor.word_as("a reason", Trap::from_word)?)
        } else if cursor.eat("yield") {
            Terminator::Yield(cursor.word_as("a point", |word| numbered::<Point>(word, "point"))?)
        } else {
            return Err(cursor.expected("a terminator"));
        })
    }

    fn edge(&mut self, cursor: &mut Cursor<'_, 't>) -> Result<Edge, Error> {
        let mut edge = Edge::from(self.blocks.read(cursor, "a block")?);
        cursor.parenthesised(|cursor| {
            let param = self.function.blocks[edge.target].params.get(edge.arguments.len());
            edge.arguments.push(self.value(cursor, param.map(|&param| self.function.ty(param)))?);
            Ok(())
        })?;
        Ok(edge)
    }
}

/// Reads the end of a statement.
fn ptx_line(cursor: &mut Cursor) -> Result<u32, Error> {
    let line = if cursor.eat("@") { cursor.number()? } else { 0 };
    cursor.finish().map(|()| line)
}

fn numbered<T: EntityRef>(word: &str, prefix: &str) -> Option<T> {
    let number: u32 = word.strip_prefix(prefix)?.parse().ok()?;
    (number < u32::MAX).then(|| T::new(number as usize))
}

/// The bits of a signed or unsigned integer, or of a float with a decimal point.
fn literal(text: &str, ty: Type) -> Option<u64> {
    match ty {
        Type::B32 if text.contains('.') => text.parse::<f32>().ok().map(|float| float.to_bits().into()),
        Type::B64 if text.contains('.') => text.parse().ok().map(f64::to_bits),
        _ => {
            let largest = i128::from(ty.mask());
            lexer::integer(text).filter(|number| (-1 - largest / 2..=largest).contains(number)).map(|bits| bits as u64)
        }
    }
}

fn operation_of(mnemonic: &str) -> Option<Op> {
    const MAX_WORDS: usize = 5;
    let hole = Value::reserved_value();
    let words: Vec<&str> = mnemonic.splitn(MAX_WORDS + 1, '.').collect();
    Some(match words[..] {
        ["fma"] => Op::Fma(hole, hole, hole),
        ["native", op] => Native::from_word(op).map(|op| Op::Native(op, alloc::vec![hole; op.arity()]))?,
        ["select"] => Op::Select(hole, hole, hole),
        ["to_generic", space] => Op::ToGeneric(Space::from_word(space)?, hole),
        ["load", ref access @ ..] => Op::Load(access_of(access)?),
        ["store", ref access @ ..] => Op::Store(access_of(access)?, hole),
        ["atomic", op, ref access @ ..] => Op::Atomic(Atomic::from_word(op)?, access_of(access)?, hole),
        ["cas", ref access @ ..] => Op::CompareSwap { access: access_of(access)?, expected: hole, new: hole },
        ["fence", order, scope] => Op::Fence(Order::from_word(order)?, Scope::from_word(scope)?),
        ["clock"] => Op::Clock,
        ["barrier"] => Op::Barrier,
        ["warp_barrier"] => Op::WarpBarrier { members: hole },
        ["shuffle"] => Op::Shuffle { members: hole, value: hole, lane: hole },
        ["ballot"] => Op::Ballot { members: hole, predicate: hole },
        ["active_lanes"] => Op::ActiveLanes,
        _ => Special::from_word(mnemonic)
            .map(Op::Special)
            .or_else(|| Unary::from_word(mnemonic).map(|op| Op::Unary(op, hole)))
            .or_else(|| Binary::from_word(mnemonic).map(|op| Op::Binary(op, hole, hole)))
            .or_else(|| Compare::from_word(mnemonic).map(|op| Op::Compare(op, hole, hole)))
            .or_else(|| Convert::from_word(mnemonic).map(|op| Op::Convert(op, hole)))?,
    })
}

/// Reads `space[.order[.scope]]`.
fn access_of(words: &[&str]) -> Option<Access> {
    let mut words = words.iter();
    let mut access = Access::weak(Space::from_word(words.next()?)?, Value::reserved_value(), 0);
    if let Some(order) = words.next() {
        access.order = Order::from_word(order)?;
    }
    if let Some(scope) = words.next() {
        access.scope = Scope::from_word(scope)?;
    }
    words.next().is_none().then_some(access)
}
