//! Writes LLVM's textual IR: a function and its helpers, with typed values that may be scalars or vectors.

mod arithmetic;
mod module;
mod parts;
mod picking;
mod types;
mod vectors;

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Write};

pub use module::{Module, quoted};
pub use picking::Picks;
pub use types::{Element, Name, Ty, Val};

/// A basic block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

/// A mutable variable, which LLVM turns into SSA form.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    /// Its place on the stack.
    pub pointer: Val,
    ty: Ty,
}

impl Cell {
    /// The type of what it holds.
    pub fn ty(self) -> Ty {
        self.ty
    }
}

/// How often a branch's condition is expected to hold.
#[derive(Clone, Copy, Debug)]
pub enum Odds {
    Unknown,
    Likely,
    Unlikely,
}

/// A function's text so far.
#[derive(Default)]
pub struct Writer {
    /// The start of the entry block, which can be added to at any time.
    prologue: String,
    body: String,
    params: Vec<String>,
    declarations: BTreeSet<String>,
    helpers: Vec<parts::Finished>,
    names: u32,
    /// The address space of the stack, on a target that has several.
    stack_space: Option<u32>,
    /// What follows each instruction.
    location: String,
    /// The floats that some integers are casts of. Casting those back would be half of what LLVM has to read.
    floats: HashMap<Name, Val>,
}

impl Writer {
    /// A function for a target whose stack is an address space of its own.
    pub fn with_stack_in(space: u32) -> Self {
        Self { stack_space: Some(space), ..Self::default() }
    }

    /// Adds a parameter to the function.
    pub fn param(&mut self, ty: Ty) -> Val {
        self.param_with(ty, "")
    }

    /// Adds a parameter that has attributes. They start with a space.
    pub fn param_with(&mut self, ty: Ty, attributes: &str) -> Val {
        let param = self.fresh(ty);
        self.params.push(format!("{ty}{attributes} {}", param.bare()));
        param
    }

    /// Gives the instructions from here on a line of source, in the function that metadata node `scope` describes.
    pub fn at_line(&mut self, line: u32, scope: u32) {
        self.location = format!(", !dbg !DILocation(line: {line}, scope: !{scope})");
    }

    fn fresh(&mut self, ty: Ty) -> Val {
        self.names += 1;
        Val { ty, name: Name::Register(self.names) }
    }

    /// Writes an instruction that has no result.
    pub fn line(&mut self, text: fmt::Arguments<'_>) {
        // Writing to a string cannot fail.
        _ = writeln!(self.body, "  {text}{}", self.location);
    }

    /// Writes an instruction and names its result.
    pub fn define(&mut self, ty: Ty, text: fmt::Arguments<'_>) -> Val {
        let result = self.fresh(ty);
        self.line(format_args!("{} = {text}", result.bare()));
        result
    }

    /// Writes straight-line code ahead of everything that is not written this way.
    pub fn in_prologue<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        std::mem::swap(&mut self.prologue, &mut self.body);
        let result = write(self);
        std::mem::swap(&mut self.prologue, &mut self.body);
        result
    }

    /// Adds a line outside the function, once.
    pub fn declare(&mut self, line: String) {
        self.declarations.insert(line);
    }

    fn function(&self, result: impl fmt::Display, name: &str, attributes: &str) -> String {
        format!("{result} @{name}({}) {attributes} {{\n{}{}}}", list(&self.params), self.prologue, self.body)
    }

    /// Names a block, to be started later.
    pub fn label(&mut self) -> Label {
        self.names += 1;
        Label(self.names)
    }

    /// Starts a block. The one before must have ended.
    pub fn start(&mut self, label: Label) {
        _ = writeln!(self.body, "b{}:", label.0);
    }

    /// Ends the block with a jump.
    pub fn jump(&mut self, target: Label) {
        self.line(format_args!("br label {target}"));
    }

    /// Jumps to a block, and starts it.
    pub fn fall_into(&mut self, label: Label) {
        self.jump(label);
        self.start(label);
    }

    /// Ends the block with a branch.
    pub fn branch(&mut self, condition: Val, odds: Odds, if_true: Label, if_false: Label) {
        let weights = match odds {
            Odds::Unknown => "",
            Odds::Likely => r#", !prof !{!"branch_weights", i32 2000, i32 1}"#,
            Odds::Unlikely => r#", !prof !{!"branch_weights", i32 1, i32 2000}"#,
        };
        self.line(format_args!("br {condition}, label {if_true}, label {if_false}{weights}"));
    }

    /// Branches, starts the side where the condition holds, and returns the other.
    pub fn start_if(&mut self, condition: Val, odds: Odds) -> Label {
        let (if_true, if_false) = (self.label(), self.label());
        self.branch(condition, odds, if_true, if_false);
        self.start(if_true);
        if_false
    }

    /// Ends the block with a jump to the target whose index is `index`, else to `default`.
    pub fn switch(&mut self, index: Val, targets: &[Label], default: Label) {
        let cases = (0..).zip(targets).map(|(case, target)| format!("{}, label {target}", index.ty.constant(case)));
        self.line(format_args!("switch {index}, label {default} [{}]", cases.collect::<Vec<_>>().join(" ")));
    }

    /// Ends the block and the function.
    pub fn leave(&mut self, result: Val) {
        self.line(format_args!("ret {result}"));
    }

    /// Makes a variable.
    pub fn cell(&mut self, ty: Ty) -> Cell {
        Cell { pointer: self.reserve(format_args!("{ty}")), ty }
    }

    /// Reserves room on the stack. `layout` is a type, and perhaps an alignment.
    pub fn reserve(&mut self, layout: fmt::Arguments<'_>) -> Val {
        self.in_prologue(|writer| match writer.stack_space {
            Some(space) => writer.define(Ty::pointer_into(space), format_args!("alloca {layout}, addrspace({space})")),
            None => writer.define(Ty::PTR, format_args!("alloca {layout}")),
        })
    }

    /// Makes a variable, and sets it here.
    pub fn cell_with(&mut self, value: Val) -> Cell {
        let cell = self.cell(value.ty);
        self.set(cell, value);
        cell
    }

    /// Reads a variable.
    pub fn get(&mut self, cell: Cell) -> Val {
        self.define(cell.ty, format_args!("load {}, {}", cell.ty, cell.pointer))
    }

    /// Sets a variable.
    pub fn set(&mut self, cell: Cell, value: Val) {
        self.line(format_args!("store {value}, {}", cell.pointer));
    }

    /// Sets a variable to zero.
    pub fn clear(&mut self, cell: Cell) {
        self.set(cell, cell.ty.constant(0));
    }

    /// Says that nothing reads what a variable holds now, so that it takes no register.
    pub fn forget(&mut self, cell: Cell) {
        self.set(cell, cell.ty.poison());
    }

    /// Loads from memory that is aligned for one element. `metadata` starts with a comma.
    pub fn load(&mut self, ty: Ty, pointer: Val, metadata: &str) -> Val {
        self.define(ty, format_args!("load {ty}, {pointer}, align {}{metadata}", ty.element_bytes()))
    }

    /// Loads from any address.
    pub fn load_unaligned(&mut self, ty: Ty, pointer: Val, metadata: &str) -> Val {
        self.define(ty, format_args!("load {ty}, {pointer}, align 1{metadata}"))
    }

    /// Stores to memory that is aligned for one element. `metadata` starts with a comma.
    pub fn store(&mut self, value: Val, pointer: Val, metadata: &str) {
        self.line(format_args!("store {value}, {pointer}, align {}{metadata}", value.ty.element_bytes()));
    }

    /// Asks for the memory at a pointer, which may be anything, to be brought into the nearest cache.
    pub fn prefetch(&mut self, pointer: Val) {
        let [to_read, nearest, data] = [0, 3, 1].map(|value| Ty::I32.constant(value));
        self.call_void("llvm.prefetch.p0", &[pointer, to_read, nearest, data], "");
    }

    /// Adds signed byte offsets to a pointer. Either may be a vector.
    pub fn offset(&mut self, pointer: Val, bytes: Val) -> Val {
        let ty = if bytes.ty.is_vector() { bytes.ty.of(Element::Pointer) } else { pointer.ty };
        self.define(ty, format_args!("getelementptr i8, {pointer}, {bytes}"))
    }

    /// Adds a number of bytes to a pointer.
    pub fn displace(&mut self, pointer: Val, bytes: i64) -> Val {
        if bytes == 0 { pointer } else { self.offset(pointer, Ty::I64.constant(bytes as u64)) }
    }

    /// Writes a two-operand instruction, such as `add`.
    pub fn op(&mut self, opcode: &str, a: Val, b: Val) -> Val {
        self.define(a.ty, format_args!("{opcode} {a}, {}", b.bare()))
    }

    /// Writes a two-operand instruction with a constant on the right.
    pub fn op_constant(&mut self, opcode: &str, a: Val, bits: u64) -> Val {
        self.op(opcode, a, a.ty.constant(bits))
    }

    /// The same value, which most of LLVM's rewriting does not see through.
    pub fn opaque(&mut self, a: Val) -> Val {
        self.define(a.ty, format_args!("freeze {a}"))
    }

    /// Flips every bit.
    pub fn not(&mut self, a: Val) -> Val {
        self.op_constant("xor", a, u64::MAX)
    }

    /// Compares, by a predicate such as `icmp ult`.
    pub fn test(&mut self, predicate: &str, a: Val, b: Val) -> Val {
        self.define(a.ty.of(Element::Int(1)), format_args!("{predicate} {a}, {}", b.bare()))
    }

    /// Compares with a constant.
    pub fn test_constant(&mut self, predicate: &str, a: Val, bits: u64) -> Val {
        self.test(predicate, a, a.ty.constant(bits))
    }

    /// Chooses between two values.
    pub fn select(&mut self, condition: Val, if_true: Val, if_false: Val) -> Val {
        self.define(if_true.ty, format_args!("select {condition}, {if_true}, {if_false}"))
    }

    /// Writes a conversion, such as `zext`, unless the type is the same.
    pub fn cast(&mut self, opcode: &str, a: Val, to: Ty) -> Val {
        if a.ty == to { a } else { self.define(to, format_args!("{opcode} {a} to {to}")) }
    }

    /// Truncates an integer, or extends it with zeros.
    pub fn resize(&mut self, a: Val, to: Ty) -> Val {
        self.cast(if to.bits() < a.ty.bits() { "trunc" } else { "zext" }, a, to)
    }

    /// Calls a function that has a result, and declares it.
    pub fn call(&mut self, result: Ty, name: &str, arguments: &[Val], metadata: &str) -> Val {
        self.declare_function(&result, name, arguments);
        self.define(result, format_args!("call {result} @{name}({}){metadata}", list(arguments)))
    }

    /// Calls a [helper](Self::add_helper).
    pub fn call_helper(&mut self, result: Ty, name: &str, arguments: &[Val]) -> Val {
        self.define(result, format_args!("call {result} @{name}({})", list(arguments)))
    }

    /// Calls a function that has no result, and declares it.
    pub fn call_void(&mut self, name: &str, arguments: &[Val], metadata: &str) {
        self.declare_function(&"void", name, arguments);
        self.line(format_args!("call void @{name}({}){metadata}", list(arguments)));
    }

    /// Calls `llvm.NAME`, whose result has the type of its first argument.
    pub fn intrinsic(&mut self, name: &str, arguments: &[Val]) -> Val {
        let ty = arguments[0].ty;
        self.call(ty, &format!("llvm.{name}.{}", ty.suffix()), arguments, "")
    }

    fn declare_function(&mut self, result: &dyn fmt::Display, name: &str, arguments: &[Val]) {
        let types: Vec<Ty> = arguments.iter().map(|argument| argument.ty).collect();
        self.declare(format!("declare {result} @{name}({})", list(&types)));
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%b{}", self.0)
    }
}

/// Displays items with commas between them.
pub fn list<T: fmt::Display>(items: &[T]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        items.iter().enumerate().try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { ", " }))
    })
}
