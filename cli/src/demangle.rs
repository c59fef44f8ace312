//! `cutover demangle`: names as arguments, or among other text on standard input.

use std::ffi::OsString;
use std::io::{self, BufRead, IsTerminal, Read, Write};

use anyhow::Result;
use clap::Args;
use cutover_core::symbols::{Detail, Printable, try_demangle};

/// How much of a line is held at once.
const PIECE_BYTES: usize = 1 << 20;

#[derive(Args)]
pub struct Demangle {
    /// Leave out a function's parameters and return type
    #[arg(short = 'p', long)]
    no_params: bool,
    /// Expect one more underscore at the start of each name
    #[arg(short = '_', long)]
    strip_underscore: bool,
    /// The names [default: copy standard input, with the names in it demangled]
    #[arg(value_name = "NAME")]
    names: Vec<OsString>,
}

impl Demangle {
    pub fn run(&self) -> Result<()> {
        let mut out = io::stdout().lock();
        let is_terminal = out.is_terminal();
        let mut print = |text: &[u8]| {
            let text = self.replace_names(text);
            if is_terminal { out.write_all(for_terminal(&text).as_bytes()) } else { out.write_all(&text) }
        };
        if self.names.is_empty() {
            for_each_piece(io::stdin().lock(), print)?;
        } else {
            self.names.iter().try_for_each(|name| print(&[name.as_encoded_bytes(), b"\n"].concat()))?;
        }
        Ok(out.flush()?)
    }

    fn replace_names(&self, text: &[u8]) -> Vec<u8> {
        let mut replaced = Vec::new();
        for run in text.chunk_by(|left, right| is_in_name(left) == is_in_name(right)) {
            match str::from_utf8(run).ok().and_then(|word| self.demangle(word)) {
                Some(name) => replaced.extend(Printable(name).to_string().bytes()),
                None => replaced.extend(run),
            }
        }
        replaced
    }

    fn demangle(&self, word: &str) -> Option<String> {
        let name = if self.strip_underscore { word.strip_prefix('_')? } else { word };
        try_demangle(name, if self.no_params { Detail::NameOnly } else { Detail::Full })
    }
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$.".contains(byte)
}

/// Hands over each line as it comes. A very long one comes in pieces, which end between names.
fn for_each_piece(mut input: impl BufRead, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut pending = Vec::new();
    while input.by_ref().take(PIECE_BYTES as u64).read_until(b'\n', &mut pending)? > 0 {
        let end = match pending.iter().rposition(|byte| !is_in_name(byte)) {
            Some(last) => last + 1,
            None if pending.len() < PIECE_BYTES => 0,
            None => pending.len(),
        };
        take(pending.drain(..end).as_slice())?;
    }
    take(&pending)
}

/// Text with no control characters but its tabs and line ends.
fn for_terminal(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text).replace("\r\n", "\n");
    let fields = text.split_inclusive(['\t', '\n']).map(|field| {
        let (content, end) = field.split_at(field.trim_end_matches(['\t', '\n']).len());
        format!("{}{end}", Printable(content))
    });
    fields.collect()
}
