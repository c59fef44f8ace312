//! `cutover symbolize`: addresses as arguments, or one on each line of standard input.

use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use cutover_core::image::{Kind, Limits};
use cutover_core::symbols::{Error, LineZero, Printable, Symbolizer};

use crate::input;

const MAX_LINE_BYTES: usize = 256;

#[derive(Args)]
pub struct Symbolize {
    /// Find variables, not code
    #[arg(long)]
    data: bool,
    /// Give code that has no line the line of the code before it, marked as approximate
    #[arg(long, conflicts_with = "data")]
    skip_line_zero: bool,
    /// Where in FILE the code object starts, as `cutover inspect` shows it
    #[arg(long, value_name = "BYTES", default_value = "0", value_parser = number)]
    offset: u64,
    /// How long it is [default: to the end of FILE]
    #[arg(long, value_name = "BYTES", value_parser = number)]
    size: Option<u64>,
    /// An ELF file for an AMD GPU or for the host, or a file that holds one
    file: PathBuf,
    /// In decimal, or hexadecimal after 0x [default: one from each line of standard input]
    #[arg(value_name = "ADDRESS", value_parser = number)]
    addresses: Vec<u64>,
}

impl Symbolize {
    pub fn run(&self) -> Result<()> {
        let symbolizer = self.open().with_context(|| input::name(&self.file))?;
        let line_zero = if self.skip_line_zero { LineZero::Skip } else { LineZero::Keep };
        let mut out = io::stdout().lock();
        let mut answer = |address| match self.data {
            true => out.write_all(symbolizer.data(address).to_string().as_bytes()),
            false => out.write_all(symbolizer.code(address, line_zero).to_string().as_bytes()),
        };
        if self.addresses.is_empty() {
            for_each_address(io::stdin().lock(), answer)
        } else {
            Ok(self.addresses.iter().try_for_each(|&address| answer(address))?)
        }
    }

    fn open(&self) -> Result<Symbolizer> {
        let file = input::map(&self.file)?;
        Symbolizer::of_slice(&file, self.offset, self.size, &Limits::default()).map_err(|error| match error {
            Error::NotElf(Kind::Bundle) => anyhow!("{error}: `cutover inspect` shows the --offset of each in it"),
            _ => error.into(),
        })
    }
}

/// Answers each line before it reads the next, so that another program can ask one address at a time.
fn for_each_address(mut input: impl BufRead, mut answer: impl FnMut(u64) -> io::Result<()>) -> Result<()> {
    for line_number in 1u64.. {
        let (mut line, place) = (Vec::new(), || format!("line {line_number} of standard input"));
        if input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        ensure!(line.len() <= MAX_LINE_BYTES, "{} is over {MAX_LINE_BYTES} bytes long", place());
        let line = String::from_utf8_lossy(&line);
        let text = line.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            answer(number(text).with_context(|| format!("{}, `{}`", place(), Printable(text)))?)?;
        }
    }
    Ok(())
}

fn number(text: &str) -> Result<u64> {
    let parsed = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        // A disassembly's addresses look like this, and are not decimal.
        None if text.len() > 1 && text.starts_with('0') => {
            bail!("write 0x before a hexadecimal number, and no 0 before a decimal one")
        }
        None => text.parse(),
    };
    parsed.ok().context("expected a number of up to 64 bits, such as 0x1a00 or 6656")
}
