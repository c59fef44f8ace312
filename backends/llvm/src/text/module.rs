//! A module of several functions that others may call, with line tables.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use super::Writer;

/// The metadata nodes that every module has, by number.
const UNIT: u32 = 0;
const FILE: u32 = 1;
const SIGNATURE: u32 = 2;

/// A module's text so far.
pub struct Module {
    text: String,
    declarations: BTreeSet<String>,
    flags: Vec<String>,
    nodes: u32,
}

impl Module {
    /// An empty module whose lines are those of the file `source_name`.
    pub fn new(triple: &str, source_name: &str) -> Self {
        let mut module = Self { text: String::new(), declarations: BTreeSet::new(), flags: Vec::new(), nodes: 0 };
        module.line(format_args!("target triple = {}", quoted(triple)));
        module.node(format_args!(
            "distinct !DICompileUnit(language: DW_LANG_C99, file: !{FILE}, producer: \"Cutover\", isOptimized: true, \
             emissionKind: LineTablesOnly, nameTableKind: None)"
        ));
        module.node(format_args!("!DIFile(filename: {}, directory: \"\")", quoted(source_name)));
        module.node(format_args!("!DISubroutineType(types: !{{}})"));
        module.flag("Dwarf Version", 5);
        module.flag("Debug Info Version", 3);
        module
    }

    fn line(&mut self, text: fmt::Arguments<'_>) {
        // Writing to a string cannot fail.
        _ = writeln!(self.text, "{text}");
    }

    fn node(&mut self, text: fmt::Arguments<'_>) -> u32 {
        let number = self.nodes;
        self.nodes += 1;
        self.line(format_args!("!{number} = {text}"));
        number
    }

    /// Sets one of the module's flags.
    pub fn flag(&mut self, name: &str, value: u32) {
        let node = self.node(format_args!("!{{i32 1, !{}, i32 {value}}}", quoted(name)));
        self.flags.push(format!("!{node}"));
    }

    /// Adds an ELF section that is not loaded.
    pub fn section(&mut self, name: &str, bytes: &[u8]) {
        let escaped: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
        let assembly = format!(".pushsection {name},\"\",@progbits\n.ascii \"{escaped}\"\n.popsection");
        self.line(format_args!("module asm {}", quoted(&assembly)));
    }

    /// Describes a function for the line tables, and gives the scope for [`Writer::at_line`] and [`Module::define`].
    pub fn scope(&mut self, name: &str, line: u32) -> u32 {
        self.node(format_args!(
            "distinct !DISubprogram(name: {}, file: !{FILE}, line: {line}, scopeLine: {line}, type: !{SIGNATURE}, \
             spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !{UNIT})",
            quoted(name)
        ))
    }

    /// Adds a function. `head` is all that comes before its name, the result's type included.
    pub fn define(&mut self, mut function: Writer, head: &str, name: &str, attributes: &str, scope: u32) {
        self.declarations.append(&mut function.declarations);
        let text = function.function(head, &quoted(name).to_string(), &format!("{attributes} !dbg !{scope}"));
        self.line(format_args!("define {text}"));
    }

    /// The whole text.
    pub fn finish(self) -> String {
        let lists =
            [format!("!llvm.dbg.cu = !{{!{UNIT}}}"), format!("!llvm.module.flags = !{{{}}}", self.flags.join(", "))];
        self.declarations.into_iter().chain(lists).fold(self.text, |text, line| text + &line + "\n")
    }
}

/// Displays any text as a string or a name.
pub fn quoted(text: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        text.bytes().try_for_each(|byte| match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => f.write_char(byte.into()),
            _ => write!(f, "\\{byte:02X}"),
        })?;
        f.write_char('"')
    })
}
