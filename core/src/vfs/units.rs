//! Counts and sizes that may also be `auto` or `inf`. Each reads back whatever it prints.

use core::fmt;
use core::str::FromStr;

use super::{Error, Result};

/// Each is 1,024 times the one before it.
const PREFIXES: [&str; 7] = ["", "K", "M", "G", "T", "P", "E"];
const PREFIX_BITS: u32 = 10;

/// The two numbers that stand for words. Both are greater than any other, so either is no limit.
pub struct Amount;

impl Amount {
    /// `inf`: without end.
    pub const INF: u64 = u64::MAX;
    /// `auto`: whatever the owner chooses.
    pub const AUTO: u64 = u64::MAX - 1;

    const WORDS: [(u64, &str); 2] = [(Self::INF, "inf"), (Self::AUTO, "auto")];

    fn word(amount: u64) -> Option<&'static str> {
        Self::WORDS.into_iter().find(|&(number, _)| number == amount).map(|(_, word)| word)
    }

    /// A word, or digits and then a suffix whose worth `unit` knows. `form` says what those may be.
    fn parse(text: &str, unit: impl FnOnce(&str) -> Option<u64>, form: &str) -> Result<u64> {
        if let Some((amount, _)) = Self::WORDS.into_iter().find(|(_, word)| text.eq_ignore_ascii_case(word)) {
            return Ok(amount);
        }
        let suffix = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let digits = &text[..text.len() - suffix.len()];
        let Some(unit) = unit(suffix).filter(|_| !digits.is_empty()) else {
            return Err(Error::Invalid(alloc::format!("the value must be {form}, auto or inf")));
        };
        let amount = digits.parse::<u64>().ok().and_then(|number| number.checked_mul(unit));
        amount.filter(|&amount| amount < Self::AUTO).ok_or_else(|| Error::Invalid("the number is too large".into()))
    }
}

/// A count, or an [`Amount`]'s word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ulunits(pub u64);

impl fmt::Display for Ulunits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Amount::word(self.0) {
            Some(word) => f.write_str(word),
            None => write!(f, "{}", self.0),
        }
    }
}

impl FromStr for Ulunits {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Amount::parse(text, |suffix| suffix.is_empty().then_some(1), "a whole number").map(Self)
    }
}

/// A number of bytes, or an [`Amount`]'s word. It is shown exactly, in the largest unit that divides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memunits(pub u64);

impl fmt::Display for Memunits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = if self.0 == 0 { 0 } else { self.0.trailing_zeros() / PREFIX_BITS };
        write!(f, "{}{}", Ulunits(self.0 >> (power * PREFIX_BITS)), PREFIXES[power as usize])
    }
}

impl FromStr for Memunits {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unit = |suffix: &str| {
            let prefix = suffix.strip_suffix(['b', 'B']).unwrap_or(suffix);
            let power = PREFIXES.iter().position(|known| known.eq_ignore_ascii_case(prefix))?;
            Some(1 << (power as u32 * PREFIX_BITS))
        };
        Amount::parse(text, unit, "a size such as 4096, 64K or 2GB").map(Self)
    }
}
