//! The rules that turn calls into SQL, and the SQL functions (routines) that those rules call.
//!
//! Both stand in a TOML file beside each family of functions. A rule's `of` is the function's names, a pattern for each
//! argument and each built-in constant, and perhaps `-> TYPE`. The first rule that fits is used. In its templates `#0` is
//! the result, `#?` says that no argument is NULL, `#c` is the clock, `#z` is the last argument, and `#*` is the list
//! that `..` matched. `%w2` writes the first argument in the format that is the second, `%r2` reads it so, and `%o2` reads
//! it with the time optional. [`Platform::fill`] has the other holes.
//!
//! Spark computes a routine's arguments whatever CASE is around the call, so a guard belongs inside the argument.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::connect::CodePage;
use crate::expr::{Call, Expr, Op, functions};
use crate::translate::Platform;
use crate::value::{Type, Value};

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    of: String,
    pub sql: Option<String>,
    /// In place of `sql`, where the result is a condition.
    pub test: Option<String>,
    /// In place of `sql`, where the call cannot fail.
    pub safe: Option<String>,
    /// When the row is skipped. `null` is when a NULL comes of no NULL.
    pub fails: Option<String>,
    /// It fails only on a result with more digits than this.
    pub past: Option<u32>,
    /// The message with which the session fails, and when.
    pub aborts: Option<String>,
    pub when: Option<String>,
    /// It is right for Decimals too.
    exact: bool,
    /// Each of the list's items, as `#x` with its place `#n`; and what joins them, or else folds two into one.
    pub each: Option<String>,
    pub join: Option<String>,
    pub fold: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Body {
    Common(String),
    /// By `duckdb`, `postgres`, `spark`, or `all` for the others.
    Each(BTreeMap<String, String>),
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Family {
    calls: Vec<Rule>,
    /// By signature.
    routines: BTreeMap<String, Body>,
}

static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    let texts = functions::TRANSLATIONS.iter().chain(&[include_str!("fields.toml")]);
    texts.map(|text| toml::from_str(text).expect("a valid table of translations")).collect()
});

fn fits(pattern: &str, argument: &Expr) -> bool {
    let literal = if let Op::Literal(value) = &argument.op { value.get() } else { Value::Null };
    match (pattern, argument.ty) {
        ("_", _) => true,
        ("known", _) => !literal.is_null(),
        ("positive", _) => matches!(literal, Value::Integer(1..=100_000_000)),
        ("caseless", _) => matches!(literal, Value::String(text) if !text.contains(char::is_alphabetic)),
        ("filled", _) => matches!(literal, Value::String(text) if !text.is_empty()),
        _ if let Some(wanted) = pattern.strip_prefix('=') => crate::plan::as_text(literal) == wanted,
        ("whole", ty) => ty.is_integer(),
        ("string", Type::String) | ("double", Type::Double) | ("date", Type::Date) => true,
        (pattern, ty) => ty == Type::Null && pattern != "date",
    }
}

impl Rule {
    /// The places of the arguments that its `..` takes, if it fits.
    fn fit(&self, call: &Call, arguments: &[&Expr]) -> Option<std::ops::Range<usize>> {
        let (of, gives) = self.of.split_once(" -> ").unwrap_or((&self.of, ""));
        let after = |name: &str| of[name.as_ptr().addr() - of.as_ptr().addr()..].strip_prefix(call.name);
        let rest = of.split('|').filter_map(after).find(|rest| rest.is_empty() || rest.starts_with([' ', '|']))?;
        let patterns =
            if rest.starts_with('|') { rest.rsplit('|').next()?.split_once(' ').map_or("", |it| it.1) } else { rest };
        let patterns: Vec<&str> = patterns.split_whitespace().collect();
        let is_decimal = call.gives == Type::Decimal || arguments.iter().any(|it| it.ty == Type::Decimal);
        let given = call.gives.to_string().to_lowercase().replace("small integer", "smallint");
        if is_decimal && !self.exact || !gives.is_empty() && gives != given {
            return None;
        }
        let Some(list) = patterns.iter().position(|it| it.starts_with("..")) else {
            let all_fit = patterns.len() == arguments.len() && patterns.iter().zip(arguments).all(|(a, b)| fits(a, b));
            return (patterns.is_empty() || all_fit).then_some(0..0);
        };
        let end = (arguments.len() + list + 1).checked_sub(patterns.len()).filter(|&end| end >= list)?;
        let item = Some(&patterns[list][2..]).filter(|it| !it.is_empty()).unwrap_or("_");
        let spread = patterns[..list].iter().chain(std::iter::repeat_n(&item, end - list)).chain(&patterns[list + 1..]);
        spread.zip(arguments).all(|(pattern, argument)| fits(pattern, argument)).then_some(list..end)
    }
}

pub fn rule(call: &Call, arguments: &[&Expr]) -> Option<(&'static Rule, std::ops::Range<usize>)> {
    let mut rules = FAMILIES.iter().flat_map(|family| &family.calls);
    let (rule, list) = rules.find_map(|rule| Some((rule, rule.fit(call, arguments)?)))?;
    (rule.sql.is_some() || rule.test.is_some()).then_some((rule, list))
}

/// The routines of the files, and those made for date formats.
#[derive(Default)]
pub struct Library {
    pub made: BTreeMap<String, Body>,
}

pub struct Routine {
    pub name: String,
    /// The statement that creates it.
    pub definition: String,
}

impl Library {
    /// The routine that says whether a code page can hold a text, unless it holds any.
    pub fn holds(&mut self, page: &CodePage) -> Option<String> {
        let has = |it: &char| page.encode(it.encode_utf8(&mut [0; 4]), &mut Vec::new()).is_ok();
        if has(&char::MAX) {
            return None;
        }
        let name = format!("pc_fits_{}", crate::translate::names::word(page.standard_name()));
        let signature = format!("{name}(s text) boolean");
        if self.made.contains_key(&signature) {
            return Some(name);
        }
        let held: Vec<char> = ('\u{80}'..='\u{2FFFF}').filter(has).collect();
        let runs = held.chunk_by(|a, b| *a as u32 + 1 == *b as u32);
        let spell = |it: char| if it <= '\u{FF}' { format!("\\x{:02X}", it as u32) } else { it.into() };
        let range = |run: &[char]| match run {
            [first, .., last] => format!("{}-{}", spell(*first), spell(*last)),
            _ => spell(run[0]),
        };
        let body = format!("pc_matches(s, '[^\\x01-\\x7F{}]') is not true", runs.map(range).collect::<String>());
        self.made.insert(signature, Body::Common(body));
        Some(name)
    }

    /// Those that `text` needs on `engine`, each after those that it calls.
    pub fn routines(&self, text: &str, engine: &str) -> Vec<Routine> {
        let mut routines = Vec::new();
        self.gather(text, engine, &mut BTreeSet::new(), &mut routines);
        routines
    }

    fn gather(&self, text: &str, engine: &str, seen: &mut BTreeSet<String>, routines: &mut Vec<Routine>) {
        static CALL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\b(pc_\w+|to_char|to_timestamp|trim_scale|btrim|initcap)\(").expect("a valid pattern")
        });
        for call in CALL.find_iter(text).map(|it| it.as_str()) {
            let mut all = FAMILIES.iter().flat_map(|family| &family.routines).chain(&self.made);
            let Some((signature, body)) =
                seen.insert(call.into()).then(|| all.find(|it| it.0.starts_with(call))).flatten()
            else {
                continue;
            };
            let body = match body {
                Body::Common(body) => Some(body),
                Body::Each(bodies) => bodies.get(engine).or(bodies.get("all")),
            };
            let Some(body) = body else { continue };
            let body = &if engine == "spark" { without_aliases(body) } else { for_each_format(body, text) };
            self.gather(body, engine, seen, routines);
            routines
                .push(Routine { name: call.trim_end_matches('(').into(), definition: define(signature, body, engine) });
        }
    }
}

/// Spark analyses a routine anew at each call, so one that only renames a built-in function is passed over.
fn without_aliases(body: &str) -> String {
    let aliases = [("pc_matches(", "regexp_like("), ("pc_microseconds(", "unix_micros("), ("pc_fail(", "raise_error(")];
    aliases.iter().fold(body.into(), |body, (own, built_in)| body.replace(own, built_in))
}

/// DuckDB takes no date format from a macro's argument, so `#f` becomes a case for each that `text` may pass as `f`.
fn for_each_format(body: &str, text: &str) -> String {
    static FORMAT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r", ('[^'{]*(?:YY|MM|MON|DD|HH|MI|SS)[^'{]*')\)").expect("a valid pattern"));
    if !body.contains("#f") {
        return body.into();
    }
    let formats: BTreeSet<&str> = FORMAT.captures_iter(text).map(|found| found.extract::<1>().1[0]).collect();
    let arms: String =
        formats.iter().map(|it| format!("    when f = {it} then {}\n", body.replace("#f", it))).collect();
    format!("case\n{arms}    when true then error('the date format is not translated: ' || f)\nend")
}

fn define(signature: &str, body: &str, engine: &str) -> String {
    let (head, gives) = signature.rsplit_once(") ").expect("a signature ends with a type");
    let indented = |body: &str| super::sql::indented(body);
    match engine {
        "spark" => {
            let body = Platform::Spark.respell(body).replace("$'", r"\z'").replace('\\', r"\\");
            let [head, gives] = [head, &format!(" {gives}")].map(|it| it.replace(" text", " string"));
            format!("create or replace temporary function {head}) returns{gives} return\n    {}", indented(&body))
        }
        "postgres" => {
            let [head, gives] = [head, &format!(" {gives}")].map(|it| it.replace(" double", " double precision"));
            format!(
                "create or replace function {head}) returns{gives} language sql immutable as $$\n    select {}\n$$",
                indented(body)
            )
        }
        // DuckDB tries a macro's body on NULLs of the declared types, which it refuses as a pattern's group.
        _ => {
            format!("create or replace macro {}) as\n    {}", head.replace(" integer", ""), indented(&once(head, body)))
        }
    }
}

/// DuckDB pastes a macro's arguments in, so nested calls would multiply them. A lambda names the first one once.
fn once(head: &str, body: &str) -> String {
    let (name, parameters) = head.split_once('(').expect("a signature has parentheses");
    let first = parameters.split(' ').next().unwrap_or_default();
    let uses = Regex::new(&format!(r"'[^']*'|\b{first}\b")).expect("a valid pattern");
    if first.is_empty() || uses.find_iter(body).filter(|it| it.as_str() == first).count() < 3 {
        return body.into();
    }
    let own = format!("{}_{first}", name.trim_start_matches("pc_"));
    let body = uses
        .replace_all(body, |found: &regex::Captures| if &found[0] == first { own.clone() } else { found[0].into() });
    format!("list_transform([{first}], lambda {own}:\n    {}\n)[1]", super::sql::indented(&body))
}
