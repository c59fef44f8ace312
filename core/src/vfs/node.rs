//! Nodes, and their names.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::{Error, Result, Value};

/// With its number, a name then fits the 255 bytes that file systems allow.
const KEPT_NAME_BYTES: usize = 200;

/// A name in a directory. It is never empty, `.` or `..`, and has no slash and no control character.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(Cow<'static, str>);

impl Name {
    /// A name that a program chose. Letters, digits, `_` and `$` are kept. If that changes it, or it is too long, or
    /// another `owns` it, it ends in a tilde and `number`, which must be unique in its directory.
    pub fn untrusted(text: &str, number: usize, another_owns: bool) -> Self {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() || letter == '$' { letter } else { '_' };
        let kept: String = text.chars().take(KEPT_NAME_BYTES).map(plain).collect();
        let is_whole = kept == text && !kept.is_empty() && !another_owns;
        Self(if is_whole { kept } else { format!("{kept}~{number}") }.into())
    }
}

impl From<&'static str> for Name {
    fn from(name: &'static str) -> Self {
        Self(name.into())
    }
}

impl From<u64> for Name {
    fn from(number: u64) -> Self {
        Self(number.to_string().into())
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.0.into()
    }
}

type Show<'a> = Box<dyn FnOnce() -> Option<Value> + 'a>;
type Store<'a> = Box<dyn FnOnce(&str) -> Result<()> + 'a>;
type Children<'a> = Box<dyn Iterator<Item = (Name, Node<'a>)> + 'a>;
/// Given a name, it may leave out the other children.
type List<'a> = Box<dyn FnOnce(Option<&str>) -> Children<'a> + 'a>;

pub(super) enum Content<'a> {
    File { show: Show<'a>, store: Option<Store<'a>> },
    Link(String),
    Directory(List<'a>),
}

/// A file, a link or a directory, which lasts for one request.
pub struct Node<'a>(pub(super) Content<'a>);

impl<'a> Node<'a> {
    /// A file whose callback gives `None` if its object has gone.
    pub fn file<V: Into<Value>>(show: impl FnOnce() -> Option<V> + 'a) -> Self {
        Self(Content::File { show: Box::new(|| show().map(V::into)), store: None })
    }

    /// A file whose value is at hand.
    pub fn value(value: impl Into<Value>) -> Self {
        let value = value.into();
        Self::file(|| Some(value))
    }

    /// A file that can be written.
    pub fn setting<V: Into<Value>>(show: impl FnOnce() -> V + 'a, store: impl FnOnce(&str) -> Result<()> + 'a) -> Self {
        Self(Content::File { show: Box::new(|| Some(show().into())), store: Some(Box::new(store)) })
    }

    /// A link to the object with some number, in a directory of the root.
    pub fn link(directory: &'static str, number: u64) -> Self {
        Self(Content::Link(format!("{directory}/{number}")))
    }

    /// A directory, whose children come in the order that `list` gives.
    pub fn directory<N: Into<Name> + 'a, I>(list: impl FnOnce() -> I + 'a) -> Self
    where
        I: IntoIterator<Item = (N, Self)> + 'a,
    {
        Self(Content::Directory(Box::new(|_| Box::new(list().into_iter().map(|(name, node)| (name.into(), node))))))
    }

    /// A directory of objects that are named by their numbers, the greatest first. Only those that are wanted are
    /// `describe`d.
    pub fn numbered<T: 'a, I: IntoIterator<Item = (u64, T)>>(
        list: impl FnOnce() -> I + 'a,
        describe: impl Fn(T) -> Self + 'a,
    ) -> Self {
        Self(Content::Directory(Box::new(|wanted| {
            let mut objects: Vec<_> = match wanted.map(str::parse::<u64>) {
                None => list().into_iter().collect(),
                Some(Ok(wanted)) => list().into_iter().find(|&(number, _)| number == wanted).into_iter().collect(),
                Some(Err(_)) => Vec::new(),
            };
            objects.sort_unstable_by_key(|&(number, _)| Reverse(number));
            Box::new(objects.into_iter().map(move |(number, object)| (number.into(), describe(object))))
        })))
    }

    /// A directory with one more child, after the others. Any other node stays as it is.
    pub fn with(self, name: &'static str, child: Self) -> Self {
        let Content::Directory(list) = self.0 else { return self };
        Self(Content::Directory(Box::new(move |wanted| Box::new(list(wanted).chain([(name.into(), child)])))))
    }

    pub(super) fn child(self, wanted: &str) -> Result<Self> {
        let Content::Directory(list) = self.0 else { return Err(Error::NotFound) };
        list(Some(wanted)).find(|(name, _)| name.0 == wanted).map(|(_, child)| child).ok_or(Error::NotFound)
    }
}
