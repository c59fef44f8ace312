//! A tree of a live system's objects, as files with callbacks. It follows UCX's VFS.
//!
//! Nothing is registered, and nothing is kept. The owner builds a root [`Node`] for each request, and
//! a directory's callback runs only if the request passes through it. So an object costs nothing
//! until it is looked at, and no callback can outlive what it shows.
//!
//! Paths and written text are untrusted. No name or text that comes out has a control character.

mod node;
#[cfg(test)]
mod tests;
mod units;
mod value;
pub mod wire;

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::ops::ControlFlow;

use node::Content;
pub use node::{Name, Node};
pub use units::{Amount, Memunits, Ulunits};
pub use value::{Integer, Value};

use crate::symbols::Printable;

/// A file's text is cut at this length.
const MAX_TEXT_BYTES: usize = 256 << 10;

/// Why a path cannot be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no such file or directory")]
    NotFound,
    #[error("not a setting, so it cannot be written")]
    ReadOnly,
    /// It holds what was wanted, and nothing of the bad text.
    #[error("{0}")]
    Invalid(String),
}

/// The outcome of a request.
pub type Result<T> = core::result::Result<T, Error>;

/// What a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Directory,
    File,
    /// A file that can be written.
    Setting,
    Link,
}

/// A node as it was when it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub kind: Kind,
    /// Its names from the root on, with slashes between them. The root's is empty.
    pub path: String,
    /// A file's value, or the way from a link's directory to its target.
    pub text: String,
}

impl Entry {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.path.rsplit_once('/').map_or(&self.path, |(_, name)| name)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, text) = (Printable(&self.path), Printable(&self.text));
        match self.kind {
            Kind::Directory => write!(f, "{path}/"),
            Kind::File | Kind::Setting => write!(f, "{path}: {text}"),
            Kind::Link => write!(f, "{path} -> {text}"),
        }
    }
}

/// Takes entries until it has had enough. It is called with none of the owner's locks held.
pub type Visitor<'v> = &'v mut dyn FnMut(Entry) -> ControlFlow<()>;

/// Anything that can make a root node.
pub trait Tree {
    /// A new root.
    fn root(&self) -> Node<'_>;

    /// Visits the node at `path`, then those up to `depth` levels below it, each directory before its contents.
    ///
    /// Links on the way are followed. One at the end is followed only if a slash comes after it.
    /// An object that goes meanwhile is left out, wholly or in part.
    fn read(&self, path: &str, depth: u32, visit: Visitor<'_>) -> Result<()> {
        let (mut names, node) = resolve(self, path, false)?;
        walk(node, &mut names, depth, visit).map(drop).ok_or(Error::NotFound)
    }

    /// Gives a setting some text, without the white space around it.
    fn write(&self, path: &str, text: &str) -> Result<()> {
        match resolve(self, path, true)?.1.0 {
            Content::File { store: Some(store), .. } => store(text.trim()),
            _ => Err(Error::ReadOnly),
        }
    }
}

/// The node at `path`, and the names that lead to it through no link.
fn resolve<'t>(tree: &'t (impl Tree + ?Sized), path: &str, follows_last: bool) -> Result<(Vec<String>, Node<'t>)> {
    // It follows no link, so there can be no cycle.
    let descend = |names: &[String]| names.iter().try_fold(tree.root(), |node, name| node.child(name));
    let (mut names, mut node) = (Vec::new(), tree.root());
    let mut parts = path.split('/').peekable();
    while let Some(part) = parts.next() {
        match part {
            "" | "." => continue,
            ".." => {
                names.pop();
                node = descend(&names)?;
            }
            name => {
                node = node.child(name)?;
                names.push(name.into());
            }
        }
        if let Content::Link(target) = &node.0
            && (follows_last || parts.peek().is_some())
        {
            names = target.split('/').map(String::from).collect();
            node = descend(&names)?;
        }
    }
    Ok((names, node))
}

/// `None` if the node is a file whose object has gone.
fn walk(node: Node<'_>, names: &mut Vec<String>, depth: u32, visit: Visitor<'_>) -> Option<ControlFlow<()>> {
    let mut tell = |kind, text| visit(Entry { kind, path: names.join("/"), text });
    Some(match node.0 {
        Content::File { show, store } => {
            let mut text = show()?.to_string();
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
            tell(if store.is_some() { Kind::Setting } else { Kind::File }, text)
        }
        Content::Link(target) => tell(Kind::Link, relative(names, &target)),
        Content::Directory(list) => match tell(Kind::Directory, String::new()) {
            ControlFlow::Continue(()) if depth > 0 => list(None).try_for_each(|(name, child)| {
                names.push(name.into());
                let flow = walk(child, names, depth - 1, visit);
                names.pop();
                flow.unwrap_or(ControlFlow::Continue(()))
            }),
            flow => flow,
        },
    })
}

/// The way from a link's directory to `target`, which stays right wherever the tree is mounted.
fn relative(link: &[String], target: &str) -> String {
    let mut parts = alloc::vec![".."; link.len().saturating_sub(1)];
    parts.push(target);
    parts.join("/")
}
