//! A kernel for one warp, built up case by case together with its memory.

use std::fmt::Write;

use cutover_tests::{Buffer, Context};
use fastrand::Rng;

use super::Cases;
use super::values::{Matrix, Type};
use crate::snippet::WARP_LANES;

/// The row and column of a lane's element, from the manual's `groupID`, `threadID_in_group` and `i`.
pub type Layout = fn(usize, usize, usize) -> (usize, usize);

/// What the kernel must overwrite, or leave alone.
pub const UNWRITTEN: u8 = 0xa5;

/// The elements that each lane holds.
pub struct Fragments {
    pub ty: Type,
    pub lanes: Vec<Vec<f64>>,
}

impl Fragments {
    pub fn new(ty: Type, count: usize, mut element: impl FnMut(usize, usize) -> f64) -> Self {
        Self { ty, lanes: (0..WARP_LANES).map(|lane| (0..count).map(|i| element(lane, i)).collect()).collect() }
    }

    pub fn of(matrix: &Matrix, ty: Type, layout: Layout) -> Self {
        Self::new(ty, matrix.len() * matrix[0].len() / WARP_LANES, |lane, i| {
            let (row, column) = layout(lane >> 2, lane % 4, i);
            matrix[row][column]
        })
    }

    /// The bytes of each register, in all the lanes.
    fn registers(&self) -> Vec<Vec<u8>> {
        let per_register = self.ty.register_bits() / self.ty.bits();
        let register = |first| self.ty.pack(self.lanes.iter().flat_map(|lane| lane[first..][..per_register].to_vec()));
        (0..self.lanes[0].len()).step_by(per_register).map(register).collect()
    }
}

/// The code can use `memory`, a global address, and `lane`.
pub struct Kernel {
    pub rng: Rng,
    code: String,
    memory: Vec<u8>,
    registers: usize,
    /// An instruction, and the bytes that it must leave at an offset.
    expected: Vec<(String, usize, Vec<u8>)>,
}

impl Kernel {
    pub fn check(cases: Cases) {
        let mut kernel = Self {
            rng: Rng::with_seed(1),
            code: String::new(),
            memory: Vec::new(),
            registers: 0,
            expected: Vec::new(),
        };
        cases(&mut kernel);

        let _context = Context::new();
        let memory = Buffer::from_slice(&kernel.memory);
        let function = crate::gpu_code::load(&kernel.text()).function("matrices");
        function.run([1, 1, 1], [WARP_LANES as u32, 1, 1], 0, &[&memory.argument()]);
        let memory = memory.read::<u8>();
        let complaint = |(instruction, offset, expected): &(String, usize, Vec<u8>)| {
            let wrong = expected.iter().zip(&memory[*offset..]).position(|(expected, found)| expected != found)?;
            Some(format!("{instruction}: byte {wrong} is {:#x}, not {:#x}", memory[offset + wrong], expected[wrong]))
        };
        crate::assert_none(&kernel.expected.iter().filter_map(complaint).collect::<Vec<_>>());
    }

    pub fn line(&mut self, line: &str) {
        writeln!(self.code, "{line}").unwrap();
    }

    /// Puts bytes in memory, and gives their offset.
    pub fn input(&mut self, bytes: &[u8]) -> usize {
        const ALIGN: usize = 256;
        let offset = self.memory.len().next_multiple_of(ALIGN);
        self.memory.resize(offset, 0);
        self.memory.extend(bytes);
        offset
    }

    /// The offset at which an instruction must leave some bytes.
    pub fn output(&mut self, instruction: &str, bytes: Vec<u8>) -> usize {
        let offset = self.input(&vec![UNWRITTEN; bytes.len()]);
        self.expected.push((instruction.into(), offset, bytes));
        offset
    }

    /// Declares registers for elements of a type.
    pub fn registers(&mut self, ty: Type, count: usize) -> Vec<String> {
        let names: Vec<_> = (self.registers..).take(count).map(|number| format!("r{number}")).collect();
        self.registers += count;
        self.line(&format!(".reg .b{} {};", ty.register_bits(), names.join(", ")));
        names
    }

    /// Loads fragments, and gives their operand.
    pub fn load(&mut self, fragments: &Fragments) -> String {
        let (contents, bits) = (fragments.registers(), fragments.ty.register_bits());
        let names = self.registers(fragments.ty, contents.len());
        for (name, bytes) in names.iter().zip(contents) {
            let offset = self.input(&bytes);
            self.line(&format!("ld.global.b{bits} {name}, [own{bits}+{offset}];"));
        }
        vector(&names)
    }

    /// Runs an instruction whose destination must get some fragments.
    pub fn expect(&mut self, instruction: &str, sources: &str, fragments: &Fragments) {
        let (contents, bits) = (fragments.registers(), fragments.ty.register_bits());
        let names = self.registers(fragments.ty, contents.len());
        let destination = if instruction.starts_with("movmatrix") { names.concat() } else { vector(&names) };
        self.line(&format!("{instruction} {destination}, {sources};"));
        for (name, bytes) in names.iter().zip(contents) {
            let offset = self.output(instruction, bytes);
            self.line(&format!("st.global.b{bits} [own{bits}+{offset}], {name};"));
        }
    }

    fn text(&self) -> String {
        let is_later = |word| self.code.contains(word);
        let target = if ["stmatrix", "m16n8k4.row.col.f64"].into_iter().any(is_later) { "sm_90" } else { "sm_86" };
        format!(
            ".version 8.7
            .target {target}
            .address_size 64
            .entry matrices(.param .u64 start) {{
                .reg .u64 memory, own32, own64;
                .reg .u32 lane;
                ld.param.u64 memory, [start];
                mov.u32 lane, %tid.x;
                mad.wide.u32 own32, lane, 4, memory;
                mad.wide.u32 own64, lane, 8, memory;
                {}
            }}",
            self.code
        )
    }
}

pub fn vector(names: &[String]) -> String {
    format!("{{{}}}", names.join(", "))
}
