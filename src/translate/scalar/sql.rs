//! A piece of SQL with what is known of its value, and how each platform spells the simplest ones.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::translate::Platform;
use crate::value::{Type, Value};

/// How tightly a piece holds together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Logic,
    Operation,
    Atom,
}

/// Bounds that spare a cut or a check. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// The characters of a string, or the digits before a number's point.
    pub digits: Option<u32>,
    pub scale: Option<u32>,
}

impl Size {
    pub const fn whole(digits: u32) -> Self {
        Self { digits: Some(digits), scale: Some(0) }
    }

    pub fn within(self, digits: u32) -> bool {
        self.digits.is_some_and(|own| own <= digits)
    }

    pub fn max(self, other: Self) -> Self {
        let max = |a: Option<u32>, b| Some(a?.max(b?));
        Self { digits: max(self.digits, other.digits), scale: max(self.scale, other.scale) }
    }
}

/// It never raises an error: what fails in PowerCenter is NULL here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sql {
    pub text: String,
    pub form: Form,
    pub ty: Type,
    pub size: Size,
    /// A boolean, which stands for PowerCenter's 1 or 0.
    pub is_test: bool,
    /// Made of bare literals, to which an engine gives a type of its own.
    pub is_loose: bool,
    pub never_null: bool,
}

impl Sql {
    pub fn new(text: impl Into<String>, form: Form, ty: Type) -> Self {
        Self { text: text.into(), form, ty, size: Size::default(), is_test: false, is_loose: false, never_null: false }
    }

    pub fn atom(text: impl Into<String>, ty: Type) -> Self {
        Self::new(text, Form::Atom, ty)
    }

    pub fn null(ty: Type) -> Self {
        Self { is_loose: true, size: Size::whole(0), ..Self::atom("null", ty) }
    }

    pub fn truth(holds: bool) -> Self {
        Self::atom(holds.to_string(), Type::Integer).testing()
    }

    pub fn integer(n: impl Into<i128>) -> Self {
        let n = n.into();
        let form = if n < 0 { Form::Operation } else { Form::Atom };
        let size = Size::whole(n.unsigned_abs().checked_ilog10().unwrap_or(0) + 1);
        Self { is_loose: true, never_null: true, size, ..Self::new(n.to_string(), form, Type::Bigint) }
    }

    pub fn testing(self) -> Self {
        Self { is_test: true, ty: Type::Integer, size: Size::whole(1), ..self }
    }

    pub fn sized(self, size: Size) -> Self {
        Self { size, ..self }
    }

    pub fn is_null(&self) -> bool {
        self.text == "null"
    }

    pub fn within(&self, form: Form) -> String {
        if self.form < form { format!("({})", self.text) } else { self.text.clone() }
    }

    pub fn value(&self) -> Self {
        match self.is_test {
            true => Self {
                text: format!("cast({} as integer)", self.text),
                form: Form::Atom,
                is_test: false,
                ..self.clone()
            },
            false => self.clone(),
        }
    }

    pub fn test(&self) -> Self {
        match self.text.as_str() {
            _ if self.is_test => self.clone(),
            "0" | "1" => Self::truth(self.text == "1"),
            "null" => Self::atom("cast(null as boolean)", Type::Integer).testing(),
            _ => Self::new(format!("{} <> 0", self.within(Form::Atom)), Form::Operation, Type::Integer).testing(),
        }
    }

    /// True where it is false or NULL.
    pub fn untrue(&self) -> Self {
        match self.test().text.as_str() {
            "true" | "false" => Self::truth(self.test().text == "false"),
            text if self.never_null && text.starts_with("not ") && form_of(&text[4..]) == Form::Atom => {
                Self::atom(&text[4..], Type::Integer).testing()
            }
            _ => Self::new(format!("{} is not true", self.test().within(Form::Atom)), Form::Operation, Type::Integer)
                .testing(),
        }
    }

    /// `word` is `and` or `or`.
    pub fn connect(word: &str, parts: impl IntoIterator<Item = Self>) -> Self {
        let (neutral, mut kept) = (Self::truth(word == "and"), Vec::<Self>::new());
        for part in parts.into_iter().map(|part| part.test()).filter(|part| part.text != neutral.text) {
            kept.extend((!kept.contains(&part)).then_some(part));
        }
        if kept.len() < 2 {
            return kept.pop().unwrap_or(neutral);
        }
        let parts: Vec<_> = kept.iter().map(|part| part.within(Form::Operation)).collect();
        let space = if is_long(&parts) { "\n" } else { " " };
        Self::new(parts.join(&format!("{space}{word} ")), Form::Logic, Type::Integer).testing()
    }

    /// `CASE`, with its subject if `arms` hold values and not conditions.
    pub fn case(subject: Option<&Self>, arms: &[(Self, Self)], default: &Self) -> Self {
        let results = || arms.iter().map(|(_, result)| result).chain([default]);
        let is_test = results().all(|it| it.is_test || it.is_null()) && results().any(|it| it.is_test);
        let spell = |result: &Self| indented(&if is_test { result.text.clone() } else { result.value().text });
        let arm = |(when, result): &(Self, Self)| format!("when {} then {}", indented(&when.text), spell(result));
        let mut lines: Vec<_> = arms.iter().map(arm).collect();
        lines.extend((!default.is_null()).then(|| format!("else {}", spell(default))));
        let head = subject.map_or("case".into(), |subject| format!("case {}", subject.text));
        let text = match is_long(&lines) {
            true => format!("{head}\n    {}\nend", lines.join("\n    ")),
            false => format!("{head} {} end", lines.join(" ")),
        };
        Self {
            size: results().map(|result| result.size).fold(Size::whole(0), Size::max),
            is_loose: results().all(|result| result.is_loose),
            never_null: results().all(|result| result.never_null),
            is_test,
            ..Self::atom(text, results().map(|it| it.ty).find(|&ty| ty != Type::Null).unwrap_or(Type::Null))
        }
    }
}

fn is_long(parts: &[String]) -> bool {
    // A column's mark is shorter than its name will be.
    let length = |part: &String| part.len() + 8 * part.matches('\u{2}').count();
    parts.iter().map(length).sum::<usize>() > 80 || parts.iter().any(|part| part.contains('\n'))
}

pub fn indented(text: &str) -> String {
    text.replace('\n', "\n    ")
}

fn form_of(template: &str) -> Form {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bcase\b|\bend\b|\band\b|\bor\b|[() ]|^-").expect("a valid pattern"));
    let (mut depth, mut form) = (0, Form::Atom);
    for token in TOKEN.find_iter(template) {
        match token.as_str() {
            "(" | "case" => depth += 1,
            ")" | "end" => depth -= 1,
            _ if depth > 0 => {}
            "and" | "or" => form = Form::Logic,
            _ => form = form.min(Form::Operation),
        }
    }
    form
}

impl Platform {
    /// Templates are written as PostgreSQL spells types.
    pub fn respell(self, template: &str) -> String {
        match self {
            Self::Spark => template.replace("double precision", "double").replace(" as text)", " as string)"),
            Self::Dbt => template.into(),
        }
    }

    pub fn type_name(self, ty: Type, size: Size) -> String {
        match (ty, self) {
            (Type::SmallInteger | Type::Integer | Type::Bigint, _) => "bigint".into(),
            (Type::Double, _) => self.respell("double precision"),
            // Past 18 digits, DuckDB multiplies in 128 bits.
            (Type::Decimal, _) => {
                let scale = size.scale.unwrap_or(0);
                format!("decimal({}, {scale})", (size.digits.unwrap_or(28) + scale + 1).clamp(19, 38))
            }
            (Type::Date, _) => "timestamp".into(),
            (_, Self::Spark) => "string".into(),
            (_, Self::Dbt) => "text".into(),
        }
    }

    /// Its value, in the engine's type for its own.
    pub fn typed(self, sql: &Sql) -> Sql {
        if !sql.is_loose || sql.ty == Type::String && sql.never_null {
            return sql.value();
        }
        let text = format!("cast({} as {})", sql.text, self.type_name(sql.ty, sql.size));
        Sql { text, form: Form::Atom, is_loose: false, ..sql.clone() }
    }

    /// Its value, ordered by code point whatever the database's collation.
    pub fn collated(self, sql: &Sql) -> Sql {
        match (self, sql.ty) {
            (Self::Dbt, Type::String) => {
                let text = format!("{} collate \"C\"", sql.within(Form::Atom));
                Sql { text, form: Form::Atom, ..sql.clone() }
            }
            _ => sql.value(),
        }
    }

    pub fn string(self, text: &str) -> Sql {
        let escape = |character: char| match (self, character) {
            (Self::Spark, '\'' | '"' | '\\') => format!("\\{character}"),
            // A brace would open a parameter.
            (Self::Spark, _) if character.is_control() || character == '{' => format!("\\u{:04X}", character as u32),
            (Self::Dbt, '\'') => "''".into(),
            (Self::Dbt, '{') => "{{ '{' }}".into(),
            (Self::Dbt, _) if character.is_control() => format!("' || chr({}) || '", character as u32),
            _ => character.into(),
        };
        let form = if self == Self::Dbt && text.contains(char::is_control) { Form::Operation } else { Form::Atom };
        let spelled = format!("'{}'", text.chars().map(escape).collect::<String>());
        Sql {
            is_loose: true,
            never_null: true,
            size: Size::whole(text.chars().count() as u32),
            ..Sql::new(spelled, form, Type::String)
        }
    }

    /// `None` for what the platform cannot hold.
    pub fn literal(self, value: Value<'_>, ty: Type) -> Option<Sql> {
        let number = |text: String, whole: f64, scale| {
            let size = Size { digits: Some(whole.abs().max(1.0).log10() as u32 + 1), scale };
            let form = if text.starts_with('-') { Form::Operation } else { Form::Atom };
            Sql { is_loose: true, never_null: true, size, ..Sql::new(text, form, ty) }
        };
        Some(match value {
            Value::Null => Sql::null(ty),
            Value::Integer(n) => Sql { ty, ..Sql::integer(n) },
            Value::Double(n) if n.to_string().len() <= 15 => number(n.to_string(), n, (n.fract() == 0.0).then_some(0)),
            // As a decimal literal, an engine might not find the nearest Double.
            Value::Double(n) => {
                let text = format!("cast('{n:e}' as {})", self.type_name(ty, Size::default()));
                Sql { is_loose: false, ..number(text, n, None) }
            }
            Value::Decimal(n) => number(n.to_string(), n.trunc().mantissa() as f64, Some(n.scale())),
            Value::String(text) if self == Self::Dbt && text.contains('\0') => return None,
            Value::String(text) => self.string(text),
            Value::Date(date) if chrono::Timelike::nanosecond(&date) % 1000 == 0 => {
                Sql { never_null: true, ..Sql::atom(format!("timestamp '{}'", date.format("%F %T%.f")), ty) }
            }
            Value::Date(_) | Value::Binary(_) => return None,
        })
    }

    /// Fills a template. `#1` is the value of what `find` gives for `1`, `?1` is that as a condition, `!1` that in its
    /// own type, and `^1` that in the order of code points. `%w2` is what `find` gives for `w2`.
    pub fn fill(self, template: &str, ty: Type, mut find: impl FnMut(&str) -> Sql) -> Sql {
        static HOLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"([#?!^])([0-9xzn*?c])|%([wro][0-9])").expect("a valid pattern"));
        let template = self.respell(template);
        let mut piece = |found: &Captures| match (found.get(1).map(|it| it.as_str()), found.get(2).or(found.get(3))) {
            (Some("?"), Some(key)) => find(key.as_str()).test(),
            (Some("!"), Some(key)) => self.typed(&find(key.as_str())),
            (Some("^"), Some(key)) => self.collated(&find(key.as_str())),
            (_, Some(key)) if key.as_str() == "?" => find("?"),
            (_, key) => find(key.map_or("", |it| it.as_str())).value(),
        };
        if let Some(found) = HOLE.captures(&template).filter(|found| found[0] == template) {
            return Sql { ty, ..piece(&found) };
        }
        let text = HOLE.replace_all(&template, |found: &Captures| {
            let (before, after) = (&template[..found.get_match().start()], &template[found.get_match().end()..]);
            let opens = ["(", ", ", "when ", "then ", "else "].iter().any(|word| before.ends_with(word));
            let closes = [")", ",", " as ", " then", " else", " end"].iter().any(|word| after.starts_with(word));
            let is_conjunct = &found[0] == "#?";
            piece(found).within(if opens && closes || is_conjunct { Form::Logic } else { Form::Atom })
        });
        Sql::new(text, form_of(&template), ty)
    }

    /// Fills a template whose holes are numbered from 1.
    pub fn sql(self, ty: Type, template: &str, arguments: &[&Sql]) -> Sql {
        self.fill(template, ty, |key| arguments[key.parse::<usize>().expect("a number") - 1].clone())
    }

    pub fn test(self, template: &str, arguments: &[&Sql]) -> Sql {
        self.sql(Type::Integer, template, arguments).testing()
    }
}
