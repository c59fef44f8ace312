//! A function and its helpers as one module, or as several that can be compiled at once.

use std::cmp::Reverse;

use super::{Ty, Writer, list};

/// A module of fewer values than this is not worth a thread.
const LEAST_PART: usize = 400;

/// A function that is complete.
pub(super) struct Finished {
    /// What follows `declare`, and what follows `define`.
    signature: String,
    text: String,
    /// How many values it has. That does not depend on whether it has lines, and so neither do the parts.
    weight: usize,
}

impl Writer {
    /// Adds a function that only the main one and its helpers can call, with [`Writer::call_helper`].
    pub fn add_helper(&mut self, mut helper: Self, result: Ty, name: &str, attributes: &str) {
        self.declarations.append(&mut helper.declarations);
        self.helpers.append(&mut helper.helpers);
        self.helpers.push(helper.finished(result, name, attributes));
    }

    /// At most so many modules of about equal size, which need each other's functions. The first has the main one.
    pub fn finish(self, result: Ty, name: &str, attributes: &str, most_parts: usize) -> Vec<String> {
        let main = self.finished(result, name, attributes);
        let weights = || self.helpers.iter().chain([&main]).map(|function| function.weight);
        let share = weights().fold(LEAST_PART, usize::max);
        let count = (weights().sum::<usize>() + share - LEAST_PART) / share;
        let mut loads = vec![0; count.clamp(1, most_parts)];
        loads[0] = main.weight;

        let mut heaviest_first: Vec<&Finished> = self.helpers.iter().collect();
        heaviest_first.sort_by_key(|helper| Reverse(helper.weight));
        let mut parts = vec![String::new(); loads.len()];
        parts[0] = format!("define {}\n", main.text);
        let linkage = if parts.len() == 1 { "internal" } else { "hidden" };
        for helper in heaviest_first {
            let home = (0..loads.len()).min_by_key(|&part| loads[part]).unwrap_or(0);
            loads[home] += helper.weight;
            for (part, text) in parts.iter_mut().enumerate() {
                let (verb, rest) = if part == home { ("define", &helper.text) } else { ("declare", &helper.signature) };
                text.extend([verb, " ", linkage, " ", rest, "\n"]);
            }
        }
        for text in &mut parts {
            text.extend(self.declarations.iter().flat_map(|line| [line, "\n"]));
        }
        parts
    }

    fn finished(&self, result: Ty, name: &str, attributes: &str) -> Finished {
        Finished {
            signature: format!("{result} @{name}({}) nounwind", list(&self.params)),
            text: self.function(result, name, attributes),
            weight: self.names as usize,
        }
    }
}
