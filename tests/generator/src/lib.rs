//! Writes kernels whose output does not depend on the order in which threads run.
//!
//! Every register and every branch has a [`Level`] that bounds how far threads may differ. Barriers
//! stand only where a whole block goes the same way, and warp operations where their members do.
//! A thread writes only memory of its own, except through commutative atomics, and reads another's
//! only between two barriers. Every loop is bounded, and every NaN made canonical.

/// Writes a line of PTX.
macro_rules! emit {
    ($generator:ident, $($format:tt)*) => {{
        let line = format!($($format)*);
        $generator.function.listing.push(line)
    }};
}

mod arithmetic;
mod choices;
mod control;
mod functions;
mod indices;
mod listing;
mod memory;
mod operands;
mod warp;

use choices::Choices;
use functions::Function;
pub use listing::Listing;
use memory::{INPUT_BYTES, Plane};

const BLOCKS: &[[u32; 3]] = &[
    [256, 1, 1],
    [128, 1, 1],
    [100, 1, 1],
    [64, 1, 1],
    [33, 1, 1],
    [32, 1, 1],
    [7, 1, 1],
    [16, 16, 1],
    [32, 3, 1],
    [48, 2, 1],
    [8, 8, 2],
    [5, 7, 3],
    [1, 40, 1],
];
const GRIDS: &[[u32; 3]] = &[[1, 1, 1], [2, 1, 1], [3, 1, 1], [1, 2, 2]];
const STATEMENT_COUNTS: &[u32] = &[3, 6, 12, 24, 48];

type Statement = fn(&mut Generator, &Scope);

/// Each kind of statement, its weight, and the percentage of kernels that may have it. Leaving
/// kinds out keeps many kernels on a backend's fast paths.
const STATEMENTS: &[(Statement, usize, u32)] = &[
    (Generator::integer_operation, 6, 100),
    (Generator::copy, 3, 100),
    (Generator::observe, 3, 100),
    (Generator::observe_indices, 3, 60),
    (Generator::observe_guards, 3, 60),
    (Generator::float_operation, 4, 40),
    (Generator::branch, 4, 85),
    (Generator::repeat, 3, 70),
    (Generator::jump_out, 4, 70),
    (Generator::skippable, 1, 40),
    (Generator::repeat_with_two_entries, 1, 15),
    (Generator::leave, 1, 30),
    (Generator::leave_before_barrier, 2, 25),
    (Generator::call, 1, 25),
    (Generator::load_input, 3, 80),
    (Generator::access_own, 4, 80),
    (Generator::replace_own, 1, 40),
    (Generator::access_either, 1, 25),
    (Generator::share, 3, 50),
    (Generator::barrier, 2, 30),
    (Generator::count, 2, 30),
    (Generator::count_by_compare_and_swap, 1, 8),
    (Generator::count_by_leader, 1, 15),
    (Generator::warp_operation, 4, 35),
    (Generator::branch_with_masks, 2, 20),
    (Generator::meet_across_branches, 1, 10),
];

/// A kernel named `random`, with the parameters `(input, output, scalars[0], scalars[1])`.
#[expect(missing_docs, reason = "the names say it")]
pub struct Case {
    pub ptx: Listing,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub input: Vec<u8>,
    /// The output starts zeroed.
    pub output_bytes: u32,
    pub scalars: [u32; 2],
}

impl Case {
    /// A PTX comment that says how the kernel is launched.
    pub fn caption(&self, seed: u64) -> String {
        format!("// seed {seed}: grid {:?}, block {:?}, scalars {:?}", self.grid, self.block, self.scalars)
    }
}

/// The threads among which a value, or the way taken, is sure to be the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Block,
    Warp,
    Thread,
}

const LEVELS: [Level; 3] = [Level::Block, Level::Warp, Level::Thread];

/// What holds where a statement stands.
#[derive(Clone)]
struct Scope {
    control: Level,
    /// The mask of the lanes that come here unless they exit, if it is known.
    members: Option<String>,
    /// Labels ahead, each with the level that a jump to it may have.
    targets: Vec<(String, Level)>,
    /// The counters of the loops around, each with its level among the threads in one iteration.
    counters: Vec<(String, Level)>,
    depth: u32,
}

impl Scope {
    /// The scope under a condition of `level`.
    fn under(&self, level: Level) -> Self {
        let mut inner = self.clone();
        inner.control = self.control.max(level);
        inner.members.take_if(|_| level == Level::Thread);
        inner.targets.retain(|&(_, allowed)| allowed >= level);
        inner.depth += 1;
        inner
    }
}

struct Generator {
    rng: Choices,
    statements: Vec<Statement>,
    statements_left: u32,
    threads: u32,
    blocks: u32,
    scalars: [u32; 2],
    planes: Vec<Plane>,
    output_bytes: u32,
    /// Declarations and finished functions.
    module: Listing,
    function: Function,
    names: u32,
}

/// The kernel of a seed.
pub fn generate(seed: u64) -> Case {
    generate_from(Choices::new(seed, Vec::new()))
}

/// The kernel that a fuzzer's bytes stand for.
pub fn generate_scripted(script: &[u8]) -> Case {
    generate_from(Choices::new(0, script.as_chunks().0.iter().map(|&word| u16::from_le_bytes(word)).collect()))
}

fn generate_from(mut rng: Choices) -> Case {
    let (grid, block) = (*rng.choice(GRIDS).unwrap(), *rng.choice(BLOCKS).unwrap());
    let scalars = [rng.u32(..300), indices::wrapping_offset(&mut rng)];
    let chosen = STATEMENTS.iter().filter(|&&(_, _, percentage)| rng.u32(..100) < percentage);
    let mut generator = Generator {
        statements: chosen.flat_map(|&(statement, weight, _)| [statement].repeat(weight)).collect(),
        statements_left: *rng.choice(STATEMENT_COUNTS).unwrap(),
        threads: block.iter().product(),
        blocks: grid.iter().product(),
        scalars,
        planes: Vec::new(),
        output_bytes: memory::COUNTER_BYTES,
        module: Listing::default(),
        function: Function::default(),
        names: 0,
        rng,
    };
    generator.module.push(".version 7.8\n.target sm_86\n.address_size 64".into());
    generator.kernel();
    let input = (0..INPUT_BYTES).map(|_| generator.rng.u8(..)).collect();
    Case { ptx: generator.module, grid, block, input, output_bytes: generator.output_bytes, scalars }
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// Writes something that shrinking may leave out.
    fn removable(&mut self, write: impl FnOnce(&mut Self)) {
        let start = self.function.listing.end();
        write(self);
        self.function.listing.close_statement(start);
    }

    fn statement(&mut self, scope: &Scope) {
        const MAX_DEPTH: u32 = 4;
        let statement = match self.statements_left > 0 && scope.depth <= MAX_DEPTH {
            true => self.statements[self.rng.usize(..self.statements.len())],
            false => self.pick(&[Self::copy, Self::observe]),
        };
        self.statements_left = self.statements_left.saturating_sub(1);
        self.removable(|generator| statement(generator, scope));
    }

    fn body(&mut self, scope: &Scope) {
        for _ in 0..self.rng.u32(1..=4) {
            self.statement(scope);
        }
    }
}
