//! The syntax tree of a PTX module. Names borrow the text; constant expressions are evaluated.
//!
//! The tree is purely syntactic: no name is resolved, and any modifiers and operands may follow any
//! opcode. Keywords are stored without their leading dot. Directives that only profilers read are
//! checked and left out: `.language`, `.loc_intermediate`, `.nv_intermediate_source_section` and
//! `.metadata_section`.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::Span;

/// Declares an enum whose variants are spelled as keywords, so that one table serves the parser and
/// the printer.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $keyword:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`.", $keyword, "`")] $variant),+
        }

        impl $name {
            /// The variant spelled `keyword`, which has no leading dot.
            pub fn from_keyword(keyword: &str) -> Option<Self> {
                match keyword {
                    $($keyword => Some(Self::$variant),)+
                    _ => None,
                }
            }

            /// The spelling, without its leading dot.
            pub fn keyword(self) -> &'static str {
                match self {
                    $(Self::$variant => $keyword),+
                }
            }
        }
    };
}

/// A module. `Body` is what is kept of each function's body: its statements, or in an index a
/// [`Definition`](super::Definition).
#[derive(Clone, Debug, PartialEq)]
pub struct Module<'a, Body = Block<'a>> {
    /// Where `.version` stands.
    pub span: Span,
    /// `.version`.
    pub version: Version,
    /// The words of every `.target` at module scope, such as `sm_86` and `debug`. Never empty.
    pub targets: Vec<&'a str>,
    /// `.address_size`: 32 or 64. The ISA's default is 32.
    pub address_size: Option<u32>,
    /// Everything else, in order.
    pub items: Vec<Item<'a, Body>>,
}

/// A version of the ISA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// The number before the dot.
    pub major: u32,
    /// The number after it.
    pub minor: u32,
}

/// A statement at module scope.
#[derive(Clone, Debug, PartialEq)]
pub enum Item<'a, Body = Block<'a>> {
    /// One variable; a declaration of several gives an item for each.
    Variable(Variable<'a>),
    /// `.entry` or `.func`, with or without a body.
    Function(Function<'a, Body>),
    /// `.alias name, target;`
    Alias {
        /// Where it starts.
        span: Span,
        /// The new name.
        name: &'a str,
        /// The function that it stands for.
        target: &'a str,
    },
    /// `.pragma`: its strings, without quotes.
    Pragma(Vec<&'a str>),
    /// `.file`.
    File(File<'a>),
    /// `.section`. An index leaves these out.
    Section(Section<'a>),
    /// `@@DWARF`: the rest of its line.
    Dwarf(&'a str),
}

keywords! {
    /// Who else sees a symbol (11.6).
    Linkage { Extern = "extern", Visible = "visible", Weak = "weak", Common = "common" }
}

keywords! {
    /// A state space (5.1).
    StateSpace {
        Reg = "reg", Sreg = "sreg", Const = "const", Global = "global",
        Local = "local", Param = "param", Shared = "shared", Tex = "tex",
    }
}

keywords! {
    /// A type that a variable can have: fundamental (5.2.1) or opaque (5.3).
    Type {
        Pred = "pred",
        B8 = "b8", B16 = "b16", B32 = "b32", B64 = "b64", B128 = "b128",
        U8 = "u8", U16 = "u16", U32 = "u32", U64 = "u64",
        S8 = "s8", S16 = "s16", S32 = "s32", S64 = "s64",
        F16 = "f16", F16x2 = "f16x2", F32 = "f32", F64 = "f64",
        TexRef = "texref", SamplerRef = "samplerref", SurfRef = "surfref",
    }
}

/// A variable, register or parameter (5.4).
#[derive(Clone, Debug, PartialEq)]
pub struct Variable<'a> {
    /// Where its name stands.
    pub span: Span,
    /// Absent when it is private.
    pub linkage: Option<Linkage>,
    /// Where it lives.
    pub space: StateSpace,
    /// `.attribute(...)`.
    pub attributes: Attributes,
    /// Its own `.align`, a power of two. What follows `.ptr` is in `pointer` instead.
    pub align: Option<u32>,
    /// The `N` of `.vN`, or 1 for a scalar.
    pub lanes: u8,
    /// The type of one element.
    pub ty: Type,
    /// `.ptr`, on a parameter.
    pub pointer: Option<Pointer>,
    /// Its name; `_` in a prototype.
    pub name: &'a str,
    /// The `N` of `name<N>`, which declares the registers `name0` to `name{N-1}`. In any other
    /// space, each of those names is a variable of its own.
    pub count: Option<u32>,
    /// Array extents, outermost first. Only the first may be absent, as in `a[][2]`.
    pub dimensions: Vec<Option<u64>>,
    /// What follows `=`.
    pub initializer: Option<Initializer<'a>>,
}

/// The contents of `.attribute(...)` (5.4.8).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// `.managed`.
    pub managed: bool,
    /// `.unified(upper, lower)`.
    pub unified: Option<(u64, u64)>,
}

/// What a `.ptr` parameter points to (5.1.6.3).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pointer {
    /// Absent for a generic address.
    pub space: Option<StateSpace>,
    /// The alignment of the memory pointed to.
    pub align: Option<u32>,
}

/// An initial value (5.4.4).
#[derive(Clone, Debug, PartialEq)]
pub enum Initializer<'a> {
    /// A number. A mask over a number is already applied.
    Constant(Constant),
    /// The address of a variable or function.
    Symbol(Box<Symbol<'a>>),
    /// `{...}`: the elements of an array or vector.
    List(Vec<Initializer<'a>>),
    /// `member = value`, in the list of an opaque variable (5.3.2). A word such as `nearest` is a
    /// [`Initializer::Symbol`].
    Member(Box<(&'a str, Initializer<'a>)>),
}

/// An address in an initialiser: `x`, `generic(x)+4` or `0xFF00(generic(x)+4)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// The variable or function.
    pub name: &'a str,
    /// Whether the address is generic, and not an offset in the variable's space.
    pub generic: bool,
    /// Bytes to add.
    pub offset: i64,
    /// The one byte of the address that a mask selects, 0 to 7.
    pub byte: Option<u8>,
}

/// The value of a constant expression (4.5).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constant {
    /// `.s64`.
    Signed(i64),
    /// `.u64`.
    Unsigned(u64),
    /// The bits of a `0f` literal.
    F32(u32),
    /// The bits of any other floating-point value.
    F64(u64),
}

impl Constant {
    /// The 64 bits of an integer, or `None` for a floating-point value.
    pub fn integer(self) -> Option<u64> {
        match self {
            Self::Signed(value) => Some(value.cast_unsigned()),
            Self::Unsigned(value) => Some(value),
            Self::F32(_) | Self::F64(_) => None,
        }
    }
}

keywords! {
    /// Whether the host or the device calls a function.
    FunctionKind { Entry = "entry", Func = "func" }
}

/// A kernel or a device function (11.2).
#[derive(Clone, Debug, PartialEq)]
pub struct Function<'a, Body = Block<'a>> {
    /// Where its first word stands.
    pub span: Span,
    /// Absent when it is private.
    pub linkage: Option<Linkage>,
    /// `.entry` or `.func`.
    pub kind: FunctionKind,
    /// `.attribute(...)`.
    pub attributes: Attributes,
    /// Its name.
    pub name: &'a str,
    /// What it takes and gives.
    pub signature: Signature<'a>,
    /// Absent in a declaration.
    pub body: Option<Body>,
}

/// The parameters and directives of a function or a `.callprototype`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signature<'a> {
    /// The list before the name.
    pub results: Vec<Variable<'a>>,
    /// The list after it.
    pub parameters: Vec<Variable<'a>>,
    /// The directives after that.
    pub tuning: Vec<Tuning<'a>>,
}

/// A directive between a function's parameters and its body (11.4, 11.7, 11.8).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tuning<'a> {
    /// One with up to three extents; those left out are 1.
    Shape(ShapeDirective, [u32; 3]),
    /// One with a number.
    Count(CountDirective, u32),
    /// One that stands alone.
    Flag(FlagDirective),
    /// `.pragma`: its strings, without quotes.
    Pragma(Vec<&'a str>),
}

keywords! {
    /// See [`Tuning::Shape`].
    ShapeDirective { MaxNTid = "maxntid", ReqNTid = "reqntid", ReqNCtaPerCluster = "reqnctapercluster" }
}

keywords! {
    /// See [`Tuning::Count`].
    CountDirective {
        MaxNReg = "maxnreg", MinNCtaPerSm = "minnctapersm", MaxNCtaPerSm = "maxnctapersm",
        MaxClusterRank = "maxclusterrank", AbiPreserve = "abi_preserve", AbiPreserveControl = "abi_preserve_control",
        MinPerCtaMemory = "minperctamemory",
    }
}

keywords! {
    /// See [`Tuning::Flag`].
    FlagDirective { NoReturn = "noreturn", ExplicitCluster = "explicitcluster", BlocksAreClusters = "blocksareclusters" }
}

/// The statements between `{` and `}`, which have a scope of their own.
pub type Block<'a> = Vec<Statement<'a>>;

/// A statement in a function's body.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement<'a> {
    /// An instruction.
    Instruction(Instruction<'a>),
    /// `name:`, a place to branch to.
    Label(Label<'a>),
    /// One variable; a declaration of several gives a statement for each.
    Variable(Box<Variable<'a>>),
    /// The declaration of a function, as inline assembly writes it. It has no body.
    Function(Box<Function<'a>>),
    /// A nested scope.
    Block(Block<'a>),
    /// `label: .branchtargets a, b<4>;`
    BranchTargets(Label<'a>, Vec<BranchTarget<'a>>),
    /// `label: .calltargets f, g;`
    CallTargets(Label<'a>, Vec<&'a str>),
    /// `label: .callprototype (results) _ (parameters);`
    CallPrototype(Label<'a>, Box<Signature<'a>>),
    /// `.pragma`: its strings, without quotes.
    Pragma(Vec<&'a str>),
    /// `.target`, which changes the features allowed after it.
    Target(Vec<&'a str>),
    /// `.loc`, which holds for the instructions after it.
    Loc(Loc<'a>),
    /// `@@DWARF`: the rest of its line.
    Dwarf(&'a str),
}

/// The definition of a label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Label<'a> {
    /// Where it stands.
    pub span: Span,
    /// Its name.
    pub name: &'a str,
}

/// A label in `.branchtargets`, or a numbered run of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchTarget<'a> {
    /// The label, or the prefix of the run.
    pub name: &'a str,
    /// The `N` of `name<N>`, which stands for `name0` to `name{N-1}`.
    pub count: Option<u32>,
}

/// `@p opcode.modifier.modifier operand, operand;`
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction<'a> {
    /// Where the opcode stands.
    pub span: Span,
    /// `@p` or `@!p`.
    pub guard: Option<Guard<'a>>,
    /// The word before the first dot, which is one of the ISA's.
    pub opcode: &'a str,
    /// The words after it, such as `shared::cta` and `u32`.
    pub modifiers: Vec<&'a str>,
    /// The operands, destination first.
    pub operands: Vec<Operand<'a>>,
}

/// The predicate that an instruction runs under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard<'a> {
    /// The register.
    pub name: &'a str,
    /// Whether it runs when the register is false.
    pub negated: bool,
}

/// An operand (chapter 6).
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    /// A register, special register, variable, label or function.
    Name(&'a str),
    /// A name and a selector: `%tid.x`, `v.w`, `r.b0`, `r.h10`.
    Select(&'a str, &'a str),
    /// `name+4` or `name-4`, outside brackets.
    Offset(&'a str, i64),
    /// `array[index]`, where the index counts elements (6.4.2).
    Element(&'a str, Address<'a>),
    /// A constant expression.
    Constant(Constant),
    /// `_`.
    Sink,
    /// `!p`.
    Not(&'a str),
    /// `-r` or `-r.h0`, which `vmad` takes.
    Negate(Box<Operand<'a>>),
    /// `d|p`: two destinations.
    Pair(Box<Operand<'a>>, Box<Operand<'a>>),
    /// `{a, b, 0}`.
    Vector(Vec<Operand<'a>>),
    /// `[name+4]`.
    Address(Address<'a>),
    /// `[texture, sampler, {x, y}]`: two or more operands in brackets.
    Coordinates(Vec<Operand<'a>>),
    /// `(a, b)`: the results or arguments of `call`.
    List(Vec<Operand<'a>>),
}

/// What stands between square brackets (6.4.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address<'a> {
    /// A register or a variable; absent when the address is a number.
    pub base: Option<&'a str>,
    /// What is added to it.
    pub offset: i64,
    /// Whether `.unified` follows the bracket.
    pub unified: bool,
}

/// `.file index "name", timestamp, size` (11.5.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File<'a> {
    /// The number that `.loc` uses.
    pub index: u32,
    /// The path as it stands between the quotes.
    pub name: &'a str,
    /// When the file was last changed, or 0.
    pub timestamp: u64,
    /// Its size in bytes, or 0.
    pub size: u64,
}

/// `.loc` (11.5.4).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loc<'a> {
    /// The place in the source language.
    pub position: Position,
    /// Present when that place is in an inlined function.
    pub inlined: Option<Inlined<'a>>,
}

/// A place in a file that `.file` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The file's index.
    pub file: u32,
    /// The line.
    pub line: u32,
    /// The column.
    pub column: u32,
}

/// `function_name label+offset, inlined_at position`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inlined<'a> {
    /// A label in `.debug_str`, or that section's name with its dot.
    pub label: &'a str,
    /// Bytes from the label to the function's name.
    pub offset: i64,
    /// The call that was inlined.
    pub at: Position,
}

/// `.section name { ... }`: DWARF data (11.5.2).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section<'a> {
    /// Its name, with the dot.
    pub name: &'a str,
    /// Its labels and values, in order.
    pub contents: Vec<SectionEntry<'a>>,
}

/// A label or one value in a section. A label that names a section has that section's dot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionEntry<'a> {
    /// `name:`
    Label(&'a str),
    /// A number.
    Integer(Type, i64),
    /// `label+offset`.
    Address(Type, &'a str, i64),
    /// `label-label`.
    Difference(Type, &'a str, &'a str),
}
