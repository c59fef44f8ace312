//! Registers, constants and conditions.

use super::{Generator, LEVELS, Level, Scope};

/// How many registers of each type and level live through a whole function.
const POOL_SIZE: u32 = 2;

const EDGES: &[u64] = &[0, 1, 2, 3, 5, 16, 31, 32, 33, 64, 255, 0x8000, 0x7fff_ffff, 1 << 31, 0xffff_ffff, 1 << 63, !0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Pred,
    B16,
    B32,
    B64,
}

impl Type {
    pub const ALL: [Self; 4] = [Self::Pred, Self::B16, Self::B32, Self::B64];

    pub fn word(self) -> &'static str {
        ["pred", "b16", "b32", "b64"][self as usize]
    }

    pub fn bits(self) -> u32 {
        [1, 16, 32, 64][self as usize]
    }

    fn pooled(self, level: Level, index: u32) -> String {
        format!("%{}_{level:?}{index}", self.word())
    }

    /// The registers that live through a whole function.
    pub fn pool(self) -> impl Iterator<Item = (String, Level)> {
        LEVELS.into_iter().flat_map(move |level| (0..POOL_SIZE).map(move |index| (self.pooled(level, index), level)))
    }
}

impl Generator {
    /// A new register.
    pub fn temporary(&mut self, ty: Type) -> String {
        let count = &mut self.function.temporaries[ty as usize];
        *count += 1;
        format!("%{}_{}", ty.word(), *count - 1)
    }

    /// Writes `mnemonic result, operands` with a new result.
    pub fn compute(&mut self, ty: Type, mnemonic: &str, operands: &[&dyn ToString]) -> String {
        let result = self.temporary(ty);
        let operands: Vec<_> = operands.iter().map(|operand| operand.to_string()).collect();
        emit!(self, "{mnemonic} {result}, {};", operands.join(", "));
        result
    }

    /// The same, for a `b32`.
    pub fn word(&mut self, mnemonic: &str, operands: &[&dyn ToString]) -> String {
        self.compute(Type::B32, mnemonic, operands)
    }

    /// Any level up to `limit`.
    pub fn level(&mut self, limit: Level) -> Level {
        self.pick(&LEVELS[..=limit as usize])
    }

    /// A register that may be given a value of `level`.
    pub fn destination(&mut self, scope: &Scope, ty: Type, level: Level) -> String {
        let level = self.pick(&LEVELS[level.max(scope.control) as usize..]);
        ty.pooled(level, self.rng.u32(..POOL_SIZE))
    }

    /// Keeps a value of `level` in some register.
    pub fn keep(&mut self, scope: &Scope, ty: Type, level: Level, value: &str) {
        let destination = self.destination(scope, ty, level);
        emit!(self, "mov.{} {destination}, {value};", ty.word());
    }

    /// A register of at most `level`.
    pub fn register(&mut self, scope: &Scope, ty: Type, level: Level) -> String {
        if self.one_in(3) {
            return self.fresh(scope, ty, level);
        }
        let level = if self.one_in(3) { self.level(level) } else { level };
        ty.pooled(level, self.rng.u32(..POOL_SIZE))
    }

    /// A register or a constant.
    pub fn operand(&mut self, scope: &Scope, ty: Type, level: Level) -> String {
        if ty != Type::Pred && self.one_in(4) { self.constant(ty) } else { self.register(scope, ty, level) }
    }

    pub fn constant(&mut self, ty: Type) -> String {
        let bits = if self.one_in(4) { self.rng.u64(..) } else { self.pick(EDGES) };
        format!("{:#x}", bits & u64::MAX >> (64 - ty.bits()))
    }

    /// A predicate of at most `level`, often true for about half of the threads or iterations.
    pub fn condition(&mut self, scope: &Scope, level: Level) -> String {
        match self.rng.u32(..7) {
            0 | 1 => self.register(scope, Type::Pred, level),
            2 | 3 => self.fresh(scope, Type::Pred, level),
            4 => {
                let (other_level, combine) =
                    (self.level(level), self.pick(&["and.pred", "and.pred", "or.pred", "xor.pred"]));
                let (a, b) = (self.fresh(scope, Type::Pred, level), self.condition(scope, other_level));
                self.compute(Type::Pred, combine, &[&a, &b])
            }
            _ => {
                let (value, mask) = (self.register(scope, Type::B32, level), self.pick(&[1, 2, 3, 8, 32]));
                let bits = self.word("and.b32", &[&value, &mask]);
                self.compute(Type::Pred, "setp.eq.u32", &[&bits, &0])
            }
        }
    }

    /// `@p` or `@!p`, for a condition of at most `level`.
    pub fn guard(&mut self, scope: &Scope, level: Level) -> String {
        format!("{}{}", self.pick(&["@", "@!"]), self.condition(scope, level))
    }
}
