//! A report as text or as JSON. Neither has a control character from the file.

use std::collections::HashSet;
use std::fmt;
use std::io::{Result, Write};

use cutover_core::symbols::{Printable, is_active};

use super::report::{Image, Kernel, Module, Report};

pub fn json(out: &mut impl Write, report: &Report) -> Result<()> {
    // JSON escapes only the lowest control characters. Any others stand in strings, where they may be escaped too.
    let text = serde_json::to_string_pretty(report)?;
    for piece in text.split_inclusive(is_active) {
        match piece.char_indices().next_back().filter(|&(_, last)| last != '\n' && is_active(last)) {
            Some((at, last)) => write!(out, "{}\\u{:04x}", &piece[..at], u32::from(last))?,
            None => out.write_all(piece.as_bytes())?,
        }
    }
    writeln!(out)
}

pub fn text(out: &mut impl Write, report: &Report) -> Result<()> {
    let (mut running, mut all) = (0, 0);
    for (module, number) in report.modules.iter().zip(1..) {
        line(out, heading(module, number))?;
        for (image, number) in module.images.iter().zip(1..) {
            line(out, format_args!("  Image {number}: {}", summary(image)))?;
        }
        // The images of a bundle repeat each other's kernels.
        let mut listed = HashSet::new();
        let images = if module.device_link { Vec::new() } else { module.main_images() };
        let kernels: Vec<_> =
            images.iter().flat_map(|image| &image.kernels).filter(|kernel| listed.insert(&kernel.name)).collect();
        if let Some(refusal) = &module.refusal {
            line(out, format_args!("  Will not run: {refusal}"))?;
        }
        kernels.iter().try_for_each(|kernel| write_kernel(out, kernel))?;
        running += kernels.iter().filter(|kernel| kernel.runs).count();
        all += kernels.len();
        writeln!(out)?;
    }
    writeln!(out, "{running} of {} will run.", count(all, "kernel"))
}

fn line(out: &mut impl Write, text: impl fmt::Display) -> Result<()> {
    writeln!(out, "{}", Printable(text))
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn heading(module: &Module, number: usize) -> String {
    let role = match module {
        Module { relocatable: true, .. } => "relocatable ",
        Module { device_link: true, .. } => "device-linked ",
        _ => "",
    };
    let member = module.member.as_ref().map(|member| format!(" in {member}")).unwrap_or_default();
    format!("Module {number}: {role}{}{member}", module.kind)
}

fn summary(image: &Image) -> String {
    let mut text = image.kind.to_owned();
    text.extend(image.target.iter().map(|target| format!(" for {target}")));
    text.extend(image.name.iter().map(|name| format!(" ({name})")));
    if image.bytes > 0 || image.error.is_none() {
        text += &format!(", {}", count(image.bytes, "byte"));
    }
    text.extend(image.compression.map(|codec| format!(" of {codec}")));
    text.extend(image.offset.map(|offset| format!(" at {offset:#x}")));
    if let Some(error) = &image.error {
        return format!("{text}. Cannot be read: {error}");
    }
    if !["other", "lto-ir"].contains(&image.kind) {
        text += &format!(", {}", count(image.kernels.len(), "kernel"));
    }
    match (&image.reason, image.kind) {
        (Some(reason), _) => format!("{text}. Not used: {reason}"),
        (None, "cubin") => format!("{text}. Used, for the PTX that it carries"),
        (None, "amdgpu") => format!("{text}. Used on that GPU"),
        (None, "spirv") => format!("{text}. Used on Intel's GPUs"),
        (None, _) => format!("{text}. Used"),
    }
}

fn write_kernel(out: &mut impl Write, kernel: &Kernel) -> Result<()> {
    line(out, format_args!("  Kernel {}", kernel.demangled))?;
    let mut facts = Vec::new();
    if let Some(parameters) = &kernel.parameters {
        let sizes: Vec<_> = parameters.iter().map(|parameter| parameter.bytes.to_string()).collect();
        facts.push(if sizes.is_empty() {
            "No parameters.".into()
        } else {
            format!("Parameters: {} bytes.", sizes.join(", "))
        });
    }
    facts.extend(kernel.shared_bytes.map(|bytes| format!("Shared memory: {bytes} bytes.")));
    facts.push(match &kernel.reason {
        Some(reason) => format!("Will not run: {reason}"),
        None if kernel.runs => "Will run.".into(),
        None => "Will not run.".into(),
    });
    line(out, format_args!("    {}", facts.join(" ")))
}
