//! Writes an interface.

use alloc::string::String;
use core::fmt::{Result, Write};

use super::{HIDDEN, Interface, REFERENCES, VERSION};
use crate::ir::simt::Layout;
use crate::ptx::program::global::Relocation;
use crate::ptx::program::reference::ADDRESS_MODES;
use crate::ptx::{Entry, Frame, Global, Hidden, Parameter, Program};
use crate::texture::Declaration;

const BYTES_PER_LINE: usize = 64;

impl Interface {
    /// The text for some of a program's kernels, and all its variables.
    #[expect(clippy::expect_used, reason = "no input can make writing to a string fail")]
    pub fn write(program: &Program, kernels: &[(&Entry, Frame, Layout)]) -> String {
        let mut text = String::new();
        write_all(&mut text, program, kernels).expect("a string takes any text");
        text
    }
}

fn write_all(text: &mut String, program: &Program, kernels: &[(&Entry, Frame, Layout)]) -> Result {
    writeln!(text, "cutover {VERSION}")?;
    for (id, global) in program.globals() {
        write_variable(text, global, program.find_variable(&global.name, global.reference_kind()) == Some(id))?;
    }
    kernels.iter().try_for_each(|(entry, frame, layout)| write_kernel(text, entry, frame, *layout))?;
    writeln!(text, "end")
}

fn write_variable(text: &mut String, global: &Global, is_public: bool) -> Result {
    write!(text, "variable {} {} {}", global.name, global.bytes, global.align)?;
    write_flags(text, [("const", global.constant), ("managed", global.managed), ("private", !is_public)])?;
    if let Some(declaration) = global.reference {
        return write_reference(text, declaration);
    }
    let lines = (0..).step_by(BYTES_PER_LINE).zip(global.initial.chunks(BYTES_PER_LINE));
    for (offset, bytes) in lines.filter(|(_, bytes)| bytes.iter().any(|&byte| byte != 0)) {
        write!(text, "data {offset} ")?;
        bytes.iter().try_for_each(|byte| write!(text, "{byte:02x}"))?;
        writeln!(text)?;
    }
    global.relocations.iter().try_for_each(|Relocation { offset, target, addend, part }| {
        writeln!(text, "address {offset} {} {addend} {} {}", target.as_u32(), part.start, part.end)
    })
}

fn write_reference(text: &mut String, declaration: Declaration) -> Result {
    let Declaration {
        kind,
        size: [x, y, z],
        format,
        channels,
        layers,
        mipmap_levels,
        normalised_coordinates,
        filters,
        address_modes,
    } = declaration;
    write!(text, "reference {} {x} {y} {z} {format} {channels} {layers} {mipmap_levels}", name(&REFERENCES, kind))?;
    address_modes.into_iter().try_for_each(|mode| write!(text, " {}", name(&ADDRESS_MODES, mode)))?;
    write_flags(text, [("normalized", normalised_coordinates), ("linear", filters)])
}

fn write_kernel(text: &mut String, entry: &Entry, frame: &Frame, layout: Layout) -> Result {
    // The size of the parameter space follows from the lines below.
    let Layout { own_param_bytes: _, static_shared_bytes, rounds } = layout;
    let Frame { hidden, hidden_offset: _, shared_bytes, local_bytes } = frame;
    write!(text, "kernel {} {} {static_shared_bytes} {shared_bytes} {local_bytes}", entry.name, entry.target)?;
    write_flags(text, [("rounds", rounds), ("explicitcluster", entry.explicit_cluster)])?;
    entry.max_threads.map_or(Ok(()), |threads| writeln!(text, "maxntid {threads}"))?;
    for (keyword, shape) in [("reqntid", entry.required_block), ("reqnctapercluster", entry.required_cluster)] {
        shape.map_or(Ok(()), |[x, y, z]| writeln!(text, "{keyword} {x} {y} {z}"))?;
    }
    entry.parameters.iter().try_for_each(|Parameter { offset, bytes }| writeln!(text, "parameter {offset} {bytes}"))?;
    hidden.iter().try_for_each(|&argument| match argument {
        Hidden::Global(global) => writeln!(text, "hidden variable {}", global.as_u32()),
        _ => writeln!(text, "hidden {}", name(&HIDDEN, argument)),
    })
}

/// Ends a line with the flags that are set.
fn write_flags<const N: usize>(text: &mut String, flags: [(&str, bool); N]) -> Result {
    flags.iter().filter(|(_, is_set)| *is_set).try_for_each(|(flag, _)| write!(text, " {flag}"))?;
    writeln!(text)
}

#[expect(clippy::expect_used, reason = "the tables list every variant")]
fn name<T: PartialEq>(names: &[(&'static str, T)], value: T) -> &'static str {
    names.iter().find(|(_, named)| *named == value).expect("every value has a name").0
}
