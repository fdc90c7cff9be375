//! The values of `$` and `$$` names, and their expansion as text.

use std::collections::{BTreeMap, BTreeSet};

use super::secrets;

/// Each start of a word is looked up, so a long word must not cost its length squared.
const LONGEST_NAME: usize = 1024;

/// Names have their `$` or `$$`, and match without regard to case. A mapplet's are `mapplet.$$name`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parameters {
    values: BTreeMap<String, String>,
    from_rows: BTreeSet<String>,
}

impl Parameters {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(&name.to_lowercase()).map(String::as_str)
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        let value = value.into();
        if secrets::is_secret_name(name) {
            secrets::remember(&value);
        }
        self.from_rows.remove(&name.to_lowercase());
        self.values.insert(name.to_lowercase(), value);
    }

    /// Sets a value that was derived from a row, and so must never be read as SQL or by a shell.
    pub fn set_from_row(&mut self, name: &str, value: impl Into<String>) {
        self.set(name, value);
        self.from_rows.insert(name.to_lowercase());
    }

    pub fn set_marked(&mut self, name: &str, value: impl Into<String>, from_row: bool) {
        if from_row { self.set_from_row(name, value) } else { self.set(name, value) }
    }

    /// Each word of `text` that starts with `$`.
    pub fn mentioned(text: &str) -> impl Iterator<Item = String> + use<> {
        let mut words = Vec::new();
        Self::default().expand_with(text, |word, _| {
            words.push(word.to_owned());
            None
        });
        words.into_iter()
    }

    pub fn remove(&mut self, name: &str) {
        self.values.remove(&name.to_lowercase());
    }

    pub fn is_from_row(&self, name: &str) -> bool {
        self.from_rows.contains(&name.to_lowercase())
    }

    /// Takes all of `stronger`'s values.
    pub fn overlay(&mut self, stronger: &Self) {
        self.from_rows.retain(|name| !stronger.values.contains_key(name));
        self.from_rows.extend(stronger.from_rows.clone());
        self.values.extend(stronger.values.clone());
    }

    /// Each name, in lower case, and its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Pastes in the longest known name at each `$`. Unknown names stay as they are.
    pub fn expand(&self, text: &str) -> String {
        self.expand_with(text, |_, found| found.map(|(_, value)| value.into()))
    }

    /// `paste` is given each word that starts with `$`, and the longest known name at its start with that name's
    /// value. It gives what stands for the name, or `None` to leave the word.
    pub fn expand_with(
        &self,
        text: &str,
        mut paste: impl FnMut(&str, Option<(&str, &str)>) -> Option<String>,
    ) -> String {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some(start) = rest.find('$') {
            expanded.push_str(&rest[..start]);
            rest = &rest[start..];
            let dollars = rest.len() - rest.trim_start_matches('$').len();
            let word = rest[dollars..].find(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '@'));
            let end = word.map_or(rest.len(), |length| dollars + length);
            // `$P` is not the start of a service variable.
            let shortest = if rest.starts_with("$PM") { end.min(4) } else { dollars + 1 };
            let known = (shortest..=end.min(LONGEST_NAME))
                .rev()
                .find_map(|length| rest.get(..length).and_then(|name| Some((name, self.get(name)?))));
            let pasted = paste(&rest[..end], known);
            let length = known.filter(|_| pasted.is_some()).map_or(end, |(name, _)| name.len());
            expanded.push_str(pasted.as_deref().unwrap_or(&rest[..end]));
            rest = &rest[length..];
        }
        expanded + rest
    }
}
