//! Runs many short pieces of PTX in one kernel, with inputs for each lane.
//!
//! A snippet's registers need no declaration. `a` to `d` are its inputs, `x` to `z` its outputs,
//! and `t` and `u` are spare. They have 32 bits, unless a width follows the letter: `a64`, or `a1`
//! for a predicate. `cell` holds the address of eight bytes of global memory that are the lane's own.

use std::collections::BTreeSet;
use std::fmt::Write;

use cutover_tests::{Buffer, Context};

pub const WARP_LANES: usize = 32;

/// A register that a snippet names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Register<'a> {
    name: &'a str,
    pub bits: u32,
}

/// The registers that start with one of some letters, in alphabetical order.
fn registers<'a>(code: &'a str, letters: &str) -> Vec<Register<'a>> {
    let register = |name: &'a str| {
        let bits = match name.strip_prefix(|first| letters.contains(first))? {
            "" => 32,
            width => width.parse().ok()?,
        };
        Some(Register { name, bits })
    };
    let words = code.split(|character: char| !character.is_alphanumeric() && !"._%:".contains(character));
    // A selector may follow a name.
    let names = words.filter_map(|word| word.split('.').next());
    names.filter_map(register).collect::<BTreeSet<_>>().into_iter().collect()
}

pub fn inputs(code: &str) -> Vec<Register<'_>> {
    registers(code, "abcd")
}

pub fn outputs(code: &str) -> Vec<Register<'_>> {
    registers(code, "xyz")
}

/// Code, and rows of values for its inputs. The rows repeat over the lanes.
pub struct Snippet {
    pub code: String,
    pub rows: Vec<Vec<u64>>,
}

/// Runs the snippets on a number of whole warps, and gives each one's outputs by lane.
pub fn run<'a>(snippets: impl IntoIterator<Item = &'a Snippet>, warps: usize) -> Vec<Vec<Vec<u64>>> {
    let mut kernel = Kernel { lanes: warps * WARP_LANES, body: String::new(), table: Vec::new() };
    let output_columns: Vec<_> = snippets.into_iter().map(|snippet| kernel.add(snippet)).collect();

    let _context = Context::new();
    let table = Buffer::from_slice(&kernel.table);
    let function = crate::gpu_code::load(&kernel.text()).function("snippets");
    function.run([warps as u32, 1, 1], [WARP_LANES as u32, 1, 1], 0, &[&table.argument()]);
    let table = table.read::<u64>();
    let by_lane = |columns: &Vec<usize>| {
        (0..kernel.lanes).map(|lane| columns.iter().map(|start| table[start + lane]).collect()).collect()
    };
    output_columns.iter().map(by_lane).collect()
}

struct Kernel {
    lanes: usize,
    body: String,
    /// Columns, each with a word for every lane.
    table: Vec<u64>,
}

impl Kernel {
    /// Adds a column, and gives where it starts.
    fn column(&mut self, value: impl Fn(usize) -> u64) -> usize {
        let start = self.table.len();
        self.table.extend((0..self.lanes).map(value));
        start
    }

    /// Adds a snippet, and gives where the columns of its outputs start.
    fn add(&mut self, Snippet { code, rows }: &Snippet) -> Vec<usize> {
        let address = |column: usize| format!("row+{}", column * size_of::<u64>());
        let mut lines = Vec::new();
        for Register { name, bits } in registers(code, "abcdtuxyz") {
            lines.push(if bits == 1 { format!(".reg .pred {name};") } else { format!(".reg .b{bits} {name};") });
        }
        lines.push(format!("add.u64 cell, row, {};", self.column(|_| 0) * size_of::<u64>()));
        for (index, Register { name, bits }) in inputs(code).into_iter().enumerate() {
            let from = address(self.column(|lane| rows[lane % rows.len()][index]));
            lines.push(match bits {
                1 => format!("ld.global.u32 word, [{from}]; setp.ne.u32 {name}, word, 0;"),
                _ => format!("ld.global.b{bits} {name}, [{from}];"),
            });
        }
        lines.push(code.clone());
        // An output that is never stored must not look like a zero.
        let columns: Vec<_> = outputs(code).iter().map(|output| self.column(|_| output.mask() / 3 + 2)).collect();
        for (Register { name, bits }, &column) in outputs(code).into_iter().zip(&columns) {
            let to = address(column);
            lines.push(match bits {
                1 => format!("selp.u32 word, 1, 0, {name}; st.global.u32 [{to}], word;"),
                _ => format!("st.global.b{bits} [{to}], {name};"),
            });
        }
        writeln!(self.body, "{{ {} }}", lines.join(" ")).unwrap();
        columns
    }

    fn text(&self) -> String {
        format!(
            ".version 8.7
            .target sm_86
            .address_size 64
            .entry snippets(.param .u64 table) {{
                .reg .u64 row, cell;
                .reg .u32 word;
                ld.param.u64 row, [table];
                mov.u32 word, %ctaid.x;
                mad.wide.u32 row, word, 8 * {WARP_LANES}, row;
                mov.u32 word, %tid.x;
                mad.wide.u32 row, word, 8, row;
                {}
            }}",
            self.body
        )
    }
}

impl Register<'_> {
    /// All ones.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }
}
