//! Python, laid out as its usual formatter would leave it.

use super::names;

const WIDTH: usize = 120;

#[derive(Clone)]
pub enum Code {
    Text(String),
    /// What opens it, its items, and what closes it.
    Group(String, Vec<Code>, &'static str),
    /// What goes before a conditional expression, and its parts, each but the first with its `if` or `else`.
    Choice(String, Vec<Code>),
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

/// The places of the characters that are outside all brackets and strings, and of the outermost opening brackets.
fn outermost(text: &str) -> impl Iterator<Item = usize> {
    let (mut depth, mut quote, mut is_escaped) = (0, None, false);
    let is_outermost = move |&(_, character): &(usize, char)| {
        let is_outside = depth == 0 && quote.is_none();
        match character {
            _ if is_escaped => is_escaped = false,
            _ if quote.is_some() => (is_escaped, quote) = (character == '\\', quote.filter(|&it| it != character)),
            '"' | '\'' => quote = Some(character),
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ => {}
        }
        is_outside
    };
    text.char_indices().filter(is_outermost).map(|it| it.0)
}

/// `text`, cut before each of `marks` that is outermost.
fn cut<'t>(text: &'t str, marks: &[&str]) -> Vec<&'t str> {
    let inner = outermost(text).filter(|&at| marks.iter().any(|mark| text[at..].starts_with(mark)));
    let places: Vec<_> = [0].into_iter().chain(inner).chain([text.len()]).collect();
    places.windows(2).map(|pair| text[pair[0]..pair[1]].trim_start_matches([',', ' '])).collect()
}

/// One line of calls, lambdas and conditionals, as [`super::python`] writes them.
pub fn parsed(text: &str) -> Code {
    let keyword = ["if ", "else "].into_iter().find(|word| text.starts_with(word)).map(str::len);
    if let Some(length) = keyword.or_else(|| Some(text.strip_prefix("lambda")?.find(": ")? + "lambda: ".len())) {
        return parsed(&text[length..]).after(&text[..length]);
    }
    let parts = cut(text, &[" if ", " else "]);
    if parts.len() > 1 {
        return Code::Choice(String::new(), parts.into_iter().map(parsed).collect());
    }
    match outermost(text).last().filter(|&at| text[at..].starts_with('(')) {
        // The parentheses around a conditional are its own.
        Some(0) => match parsed(&text[1..text.len() - 1]) {
            Code::Choice(_, parts) => Code::Choice("(".into(), parts),
            other => other,
        },
        Some(at) => call(
            &text[..at],
            cut(&text[at + 1..text.len() - 1], &[", "]).into_iter().filter(|it| !it.is_empty()).map(parsed),
        ),
        None => text.into(),
    }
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
            Self::Choice(open, parts) => Self::Choice(format!("{prefix}{open}"), parts),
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
            Self::Choice(open, parts) => {
                let close = if open.ends_with('(') { ")" } else { "" };
                format!("{open}{}{close}", parts.iter().map(Self::flat).collect::<Vec<_>>().join(" "))
            }
        }
    }

    /// With its indentation and its line end.
    pub fn lines(&self, depth: usize) -> String {
        self.spell(depth, "") + "\n"
    }

    fn spell(&self, depth: usize, comma: &str) -> String {
        let (flat, indent) = (self.flat(), "    ".repeat(depth));
        let is_long = flat.contains('\n') || indent.len() + flat.chars().count() + comma.len() > WIDTH;
        match self {
            Self::Choice(open, parts) if is_long && open.is_empty() => {
                let last = parts.len() - 1;
                let lines =
                    parts.iter().enumerate().map(|(at, it)| it.spell(depth, if at == last { comma } else { "" }));
                lines.collect::<Vec<_>>().join("\n")
            }
            Self::Choice(open, parts) if is_long => {
                let inner = Self::Choice(String::new(), parts.clone()).lines(depth + 1);
                format!("{indent}{}(\n{inner}{indent}){comma}", open.trim_end_matches('('))
            }
            Self::Group(open, items, close) if is_long && !items.is_empty() => {
                let items: String = items.iter().map(|item| item.spell(depth + 1, ",") + "\n").collect();
                format!("{indent}{open}\n{items}{indent}{close}{comma}")
            }
            _ => format!("{indent}{}{comma}", flat.replace('\n', &format!("\n{indent}"))),
        }
    }
}
