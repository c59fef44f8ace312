//! The constants, variants and flags that stand for the API's.
//!
//! A comment says so, by the first of the API's names that it quotes. It may be the constant's own, or a
//! plain one at the head of a run of constants, or that of the enumeration, flag set or module around it.
//!
//! | Quoted | The constant `HOST`, or the variant `Host`, is |
//! |---|---|
//! | `CU_MEMORYTYPE_HOST` | that |
//! | `CUmemorytype` | the member of that enumeration with the shortest name that ends in `_HOST` |
//! | `CU_MEMORYTYPE_*` | the name with `HOST` for the star |
//!
//! Case and underscores do not count in the last two.

use proc_macro2::Ident;
use syn::visit::{self, Visit};

use crate::header::{Fact, Header};
use crate::source::{Source, evaluate};

pub fn facts(sources: &[Source], headers: &[Header]) -> Vec<Fact> {
    let mut facts = Vec::new();
    for source in sources {
        let mut finder = Finder { source, headers, around: None, facts: &mut facts };
        source.items.iter().for_each(|item| finder.visit_item(item));
    }
    facts
}

struct Finder<'a> {
    source: &'a Source,
    headers: &'a [Header],
    /// What the comment on the enclosing item quotes.
    around: Option<&'a str>,
    facts: &'a mut Vec<Fact>,
}

impl<'a> Finder<'a> {
    fn add(&mut self, name: &Ident, value: &syn::Expr) {
        let subject = self.quoted(name, "///").or_else(|| self.quoted(name, "// ")).or(self.around);
        if let (Some(subject), Some(value)) = (subject, evaluate(value)) {
            let theirs = self.resolve(subject, &name.to_string());
            let condition = format!("(long long)({theirs}) == {value}");
            self.facts.push(Fact { place: self.source.place(name), condition, names: vec![theirs] });
        }
    }

    /// The first of the API's names in the nearest comment above `name` that starts with `marker`.
    fn quoted(&self, name: &Ident, marker: &str) -> Option<&'a str> {
        let above = self.source.lines[..name.span().start().line - 1].iter().rev();
        let is_in_run = |line: &str| marker == "// " && (line.starts_with("///") || line.ends_with(';'));
        let comment = above.skip_while(|line| line.starts_with("#[") || is_in_run(line));
        let comment: Vec<_> = comment.take_while(|line| line.starts_with(marker)).collect();
        comment
            .into_iter()
            .rev()
            .flat_map(|line| line.split('`').skip(1).step_by(2))
            .find(|quoted| quoted.starts_with("CU"))
    }

    fn resolve(&self, subject: &str, ours: &str) -> String {
        let plain = |name: &str| name.replace('_', "").to_uppercase();
        let members = || self.headers.iter().filter_map(|header| header.enumerations.get(subject)).flatten();
        let found = if subject.contains('*') {
            let wanted = plain(&subject.replace('*', ours));
            self.headers.iter().flat_map(|header| &header.names).find(|name| plain(name) == wanted)
        } else if members().next().is_some() {
            let is_ours =
                |member: &&String| member.match_indices('_').any(|(at, _)| plain(&member[at..]) == plain(ours));
            members().filter(is_ours).min_by_key(|member| member.len())
        } else {
            return subject.into();
        };
        found.cloned().unwrap_or_else(|| format!("{ours} among {subject}"))
    }

    fn within(&mut self, name: &Ident, visit: impl FnOnce(&mut Self)) {
        let outer = self.around;
        self.around = self.quoted(name, "///");
        visit(self);
        self.around = outer;
    }
}

impl Visit<'_> for Finder<'_> {
    fn visit_item_const(&mut self, item: &syn::ItemConst) {
        self.add(&item.ident, &item.expr);
    }

    fn visit_impl_item_const(&mut self, item: &syn::ImplItemConst) {
        self.add(&item.ident, &item.expr);
    }

    fn visit_variant(&mut self, variant: &syn::Variant) {
        variant.discriminant.iter().for_each(|(_, value)| self.add(&variant.ident, value));
    }

    fn visit_item_enum(&mut self, item: &syn::ItemEnum) {
        self.within(&item.ident, |finder| visit::visit_item_enum(finder, item));
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.within(&item.ident, |finder| visit::visit_item_mod(finder, item));
    }
}
