//! The report for a terminal. Every name and path in it comes from the program, and is not trusted.

use std::io::{Result, Write};

use cuda::check::record::{Process, Record, Severity, Site};
use cutover_core::symbols::Printable;

use super::report::Report;

const SHOWN_ERRORS: usize = 100;
/// A client with a memory pool of its own leaks a great deal.
const SHOWN_WARNINGS: usize = 10;

pub fn write(out: &mut impl Write, report: &Report) -> Result<()> {
    let (errors, warnings) = report.findings.split_at(report.errors);
    for (findings, shown, noun) in [(errors, SHOWN_ERRORS, "errors"), (warnings, SHOWN_WARNINGS, "warnings")] {
        findings.iter().take(shown).try_for_each(|finding| write_finding(out, finding))?;
        if findings.len() > shown {
            writeln!(out, "cutover: only the first {shown} {noun} are shown; --json gives them all")?;
        }
    }
    let mut sites = errors.iter().flat_map(|finding| &finding.sites);
    if sites.any(|site| site.ptx.is_some() && site.frames.is_empty()) {
        writeln!(out, "cutover: to see lines of the source, compile with -lineinfo")?;
    }
    if report.exit_status != 0 {
        writeln!(out, "cutover: the command ended with status {}", report.exit_status)?;
    }
    if report.processes == 0 {
        writeln!(out, "cutover: nothing was checked, since no process started the CUDA driver")?;
    } else {
        let (errors, warnings) = (counted(report.errors, "error", "s"), counted(report.warnings, "warning", "s"));
        writeln!(out, "cutover: {errors} and {warnings} in {}", counted(report.processes, "process", "es"))?;
    }
    out.flush()
}

fn counted(count: usize, noun: &str, plural: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { plural })
}

fn write_finding(out: &mut impl Write, finding: &Record) -> Result<()> {
    let mut line = |text: String| writeln!(out, "{}", Printable(&text.replace('\t', " ")));
    let severity = if finding.severity == Severity::Error { "error" } else { "warning" };
    line(format!("cutover: {severity}: {}", finding.message))?;
    finding.kernel.iter().try_for_each(|kernel| line(format!("  in the kernel {}", kernel.name)))?;
    finding.sites.iter().flat_map(site_lines).try_for_each(&mut line)?;
    if let Some(memory) = &finding.memory {
        line(format!("  the address {} is {}", memory.address, memory.description))?;
    }
    if let [Process { pid, program, .. }, others @ ..] = &finding.processes[..] {
        let times = if finding.count == 1 { "once".into() } else { format!("{} times", finding.count) };
        let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        line(format!("  {times}, in process {pid} ({program}){others}"))?;
    }
    writeln!(out)
}

fn site_lines(site: &Site) -> Vec<String> {
    let who = site.thread.zip(site.block).map_or("a call from the host".into(), |([x, y, z], [bx, by, bz])| {
        format!("thread ({x},{y},{z}) of block ({bx},{by},{bz})")
    });
    let mut lines = vec![format!("  {who} {}", site.action)];
    for (depth, frame) in site.frames.iter().enumerate() {
        let link = if depth == 0 { "at" } else { "from" };
        lines.push(format!("    {link} {}:{}:{} in {}", frame.file, frame.line, frame.column, frame.function));
        lines.extend(frame.source.iter().map(|source| format!("      | {source}")));
    }
    let lacks_source = site.frames.iter().all(|frame| frame.source.is_none());
    if let Some(ptx) = site.ptx.as_ref().filter(|_| lacks_source) {
        lines.push(format!("    at line {} of {}", ptx.line, ptx.unit.as_deref().unwrap_or("the PTX")));
        lines.push(format!("      | {}", ptx.text));
    }
    lines
}
