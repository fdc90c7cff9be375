//! Which parameters a translation can be given when it runs, and which are code and so fixed in it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::outline::Outline;
use super::parameters::{Values, qualified};
use crate::repository::same_name;
use crate::sql;

/// Each name with its present value.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    pub open: BTreeMap<String, String>,
    pub fixed: BTreeMap<String, String>,
}

/// Stands for a parameter in SQL or in a path. It is one lower-case word, so that it survives any rewriting.
fn mark(name: &str) -> String {
    format!("pcargument{}x", name.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
}

/// Replaces each mark in an open plan's SQL or path by what `spell` makes of the parameter's name.
pub fn marked(text: &str, mut spell: impl FnMut(&str) -> String) -> String {
    static MARK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("(?i)pcargument((?:[0-9a-f]{2})+)x").expect("a valid pattern"));
    let replace = |found: &Captures| {
        let bytes = (0..found[1].len()).step_by(2).filter_map(|at| u8::from_str_radix(&found[1][at..at + 2], 16).ok());
        spell(&String::from_utf8_lossy(&bytes.collect::<Vec<_>>()))
    };
    MARK.replace_all(text, replace).into_owned()
}

impl Values {
    /// The name in upper case, and the value, of a parameter that may differ from run to run.
    fn varying(&self, outline: &Outline, body: usize, name: &str) -> Option<(String, &str)> {
        let is_built_in = name.to_uppercase().starts_with("$PM") && !same_name(name, "$PMWorkflowRunId");
        let mut names = [qualified(outline, body, name), name.into()].into_iter().filter(|_| !is_built_in);
        names.find_map(|name| Some((name.to_uppercase(), self.padded.get(&name)?)))
    }

    pub fn argument(&self, outline: &Outline, body: usize, name: &str) -> Option<String> {
        let arguments = self.arguments.as_ref()?;
        if self.times.iter().any(|(time, _)| same_name(time, name)) {
            return Some(name.to_uppercase());
        }
        let (name, value) = self.varying(outline, body, name)?;
        arguments.borrow_mut().open.insert(name.clone(), value.into());
        Some(name)
    }

    /// Marks the parameters in `text` whose values pass `is_data`, and fixes the rest.
    fn open(&self, outline: &Outline, body: usize, text: &str, is_data: impl Fn(&str) -> bool) -> String {
        let Some(arguments) = &self.arguments else { return text.into() };
        self.padded.expand_with(text, |word, found| {
            let spelled = found.map_or(word, |(name, _)| name);
            let (name, value) = self.varying(outline, body, spelled)?;
            let mut arguments = arguments.borrow_mut();
            let kept = if is_data(value) { &mut arguments.open } else { &mut arguments.fixed };
            kept.insert(name.clone(), value.into());
            is_data(value).then(|| mark(&name))
        })
    }

    pub fn fix(&self, outline: &Outline, body: usize, text: &str) {
        self.open(outline, body, text, |_| false);
    }

    pub fn open_path(&self, outline: &Outline, body: usize, text: &str) -> String {
        self.open(outline, body, text, |value| {
            !value.is_empty() && !value.contains(['/', '\\', '$', ':']) && value != ".."
        })
    }

    pub fn open_sql(&self, outline: &Outline, body: usize, text: &str) -> String {
        if self.arguments.is_none() {
            return text.into();
        }
        // A number that is part of a name is code too.
        static JOINED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"[\w."]\$|\$\w+\."#).expect("a valid pattern"));
        sql::replace_pieces(text, |piece, is_literal| {
            let stands_alone = !JOINED.is_match(piece);
            self.open(outline, body, piece, |value| match is_literal {
                true => !value.contains('\''),
                false => stands_alone && crate::value::number::is_double(value.as_bytes()),
            })
        })
    }
}
