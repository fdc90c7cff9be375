//! Python, laid out as its usual formatter would leave it.

use super::names;

const WIDTH: usize = 120;

#[derive(Clone)]
pub enum Code {
    Text(String),
    /// What opens it, its items, and what closes it.
    Group(String, Vec<Code>, &'static str),
}

impl<T: std::fmt::Display> From<T> for Code {
    fn from(text: T) -> Self {
        Self::Text(text.to_string())
    }
}

pub fn string(text: &str) -> Code {
    let quoted = names::quoted(text);
    match text.contains('"') && !text.contains('\'') {
        true => format!("'{}'", quoted[1..quoted.len() - 1].replace("\\\"", "\"")).into(),
        false => quoted.into(),
    }
}

/// SQL, on lines of its own where it can be.
pub fn query(text: &str) -> Code {
    let is_raw = text.contains('\\');
    match super::databases::spans_lines(text)
        || text.contains("\"\"\"")
        || text.contains(|it: char| it.is_control() && !matches!(it, '\n' | '\t'))
    {
        true => string(text),
        false => format!("{}\"\"\"\n{text}\n\"\"\"", if is_raw { "r" } else { "" }).into(),
    }
}

pub fn call(function: &str, arguments: impl IntoIterator<Item = Code>) -> Code {
    Code::Group(format!("{function}("), arguments.into_iter().collect(), ")")
}

pub fn list(items: impl IntoIterator<Item = Code>) -> Code {
    Code::Group("[".into(), items.into_iter().collect(), "]")
}

pub fn strings<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> Code {
    list(items.into_iter().map(|it| string(it.as_ref())))
}

pub fn dictionary<K: AsRef<str>>(pairs: impl IntoIterator<Item = (K, Code)>) -> Code {
    let pair = |(key, value): (K, Code)| value.after(&format!("{}: ", string(key.as_ref()).flat()));
    Code::Group("{".into(), pairs.into_iter().map(pair).collect(), "}")
}

pub fn texts<'t>(pairs: impl IntoIterator<Item = (&'t String, &'t String)>) -> Code {
    dictionary(pairs.into_iter().map(|(key, value)| (key, string(value))))
}

/// The names are sorted as linters want them, with numbers by their value.
pub fn import<'n>(module: &str, names: impl Iterator<Item = &'n str>) -> String {
    let mut names: Vec<&str> = names.collect();
    names.sort_by_cached_key(|name| {
        let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| (if matches!(run[0], b'1'..=b'9') { run.len() } else { 0 }, run.to_vec())).collect::<Vec<_>>()
    });
    let text = Code::Group(format!("from {module} import ("), names.iter().map(Code::from).collect(), ")").lines(0);
    if text.lines().count() > 1 { text.trim_end().into() } else { text.trim_end().replace(['(', ')'], "") }
}

/// A keyword argument that is left out where it is off.
pub fn flag(name: &str, is_on: bool) -> Option<Code> {
    is_on.then(|| format!("{name}=True").into())
}

impl Code {
    pub fn after(self, prefix: &str) -> Self {
        match self {
            Self::Text(text) => Self::Text(format!("{prefix}{text}")),
            Self::Group(open, items, close) => Self::Group(format!("{prefix}{open}"), items, close),
        }
    }

    /// As a keyword argument, which is left out where it is empty.
    pub fn named(self, name: &str) -> Option<Self> {
        (!["[]", "{}", "\"\"", "0"].contains(&self.flat().as_str())).then(|| self.after(&format!("{name}=")))
    }

    pub fn flat(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Group(open, items, close) => {
                format!("{open}{}{close}", items.iter().map(Self::flat).collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// With its indentation and its line end.
    pub fn lines(&self, depth: usize) -> String {
        self.spell(depth, "") + "\n"
    }

    fn spell(&self, depth: usize, comma: &str) -> String {
        let (flat, indent) = (self.flat(), "    ".repeat(depth));
        match self {
            Self::Group(open, items, close)
                if !items.is_empty()
                    && (flat.contains('\n') || indent.len() + flat.chars().count() + comma.len() > WIDTH) =>
            {
                let items: String = items.iter().map(|item| item.spell(depth + 1, ",") + "\n").collect();
                format!("{indent}{open}\n{items}{indent}{close}{comma}")
            }
            _ => format!("{indent}{}{comma}", flat.replace('\n', &format!("\n{indent}"))),
        }
    }
}
