//! Each function of the dialects, as SQLite and PostgreSQL spell it.
//!
//! In SQLite `pc('CODE', a, b)` evaluates CODE in the expression language, where `D1`, `N1` and `S1` are the first
//! argument as a date, a number and a string.

use super::Engine;
use super::Kind::{self, Date, Integer, Number, Text, Unknown};

/// The names; a letter for each argument (`d`ate, `n`umber, `s`tring or `_`); the result, where `Unknown` is that of the
/// first argument; then SQLite's and PostgreSQL's text. `=CODE` is short for a call of `pc`, and an empty text is a refusal.
#[rustfmt::skip]
const FUNCTIONS: &[(&str, &str, Kind, &str, &str)] = &[
    ("NVL ISNULL IFNULL VALUE", "__", Unknown, "COALESCE(#1, #2)", "COALESCE(#1, #2)"),
    ("ZEROIFNULL", "_", Number, "COALESCE(#1, 0)", "COALESCE(#1, 0)"),
    ("TRUNC", "d", Date, "=TRUNC(D1)", "date_trunc('day', CAST(#1 AS timestamp))"),
    ("TRUNC", "n", Number, "=TRUNC(N1)", "trunc(CAST(#1 AS numeric))"),
    ("TRUNC", "nn", Number, "=TRUNC(N1, N2)", "trunc(CAST(#1 AS numeric), CAST(#2 AS int))"),
    ("ROUND", "n", Number, "=ROUND(N1)", "round(CAST(#1 AS numeric))"),
    ("ROUND", "nn", Number, "=ROUND(N1, N2)", "round(CAST(#1 AS numeric), CAST(#2 AS int))"),
    ("FLOOR", "n", Number, "=FLOOR(N1)", "floor(#1)"),
    ("CEIL CEILING", "n", Number, "=CEIL(N1)", "ceil(#1)"),
    ("MOD", "nn", Number, "=IIF(N2 = 0, N1, MOD(N1, N2))", "CASE WHEN #2 = 0 THEN #1 ELSE mod(CAST(#1 AS numeric), CAST(#2 AS numeric)) END"),
    ("POWER", "nn", Number, "=POWER(N1, N2)", "power(#1, #2)"),
    ("SQRT", "n", Number, "=SQRT(N1)", "sqrt(#1)"),
    ("SIGN", "n", Number, "sign(#1)", "sign(#1)"),
    ("TO_NUMBER", "_", Number, "=N1", "CAST(#1 AS numeric)"),
    ("INT INTEGER BIGINT", "_", Integer, "CAST(pc('N1', #1) AS INTEGER)", "CAST(trunc(CAST(#1 AS numeric)) AS bigint)"),
    ("TO_CHAR", "ds", Text, "=TO_CHAR(D1, S2)", "to_char(#1, #2)"),
    ("TO_CHAR", "n", Text, "=S1", "CAST(trim_scale(CAST(#1 AS numeric)) AS text)"),
    ("TO_CHAR", "s", Text, "#1", "#1"),
    ("TO_DATE TO_TIMESTAMP", "d", Date, "#1", "#1"),
    ("TO_DATE TO_TIMESTAMP", "ss", Date, "=TO_DATE(S1, S2)", "CAST(to_timestamp(#1, #2) AS timestamp)"),
    ("TO_DATE TO_TIMESTAMP", "ns", Date, "=TO_DATE(S1, S2)", "CAST(to_timestamp(CAST(#1 AS text), #2) AS timestamp)"),
    ("TIMESTAMP", "_", Date, "=D1", "CAST(#1 AS timestamp)"),
    ("DATE", "_", Date, "=TRUNC(D1)", "date_trunc('day', CAST(#1 AS timestamp))"),
    ("LAST_DAY", "_", Date, "=LAST_DAY(D1)", "(date_trunc('month', CAST(#1 AS timestamp)) + interval '1 month -1 day' + (CAST(#1 AS timestamp) - date_trunc('day', CAST(#1 AS timestamp))))"),
    ("EOMONTH", "_", Date, "=TRUNC(LAST_DAY(D1))", "(date_trunc('month', CAST(#1 AS timestamp)) + interval '1 month -1 day')"),
    ("ADD_MONTHS", "_n", Date, "=IIF(D1 = LAST_DAY(D1), LAST_DAY(ADD_TO_DATE(D1, 'MM', TRUNC(N2))), ADD_TO_DATE(D1, 'MM', TRUNC(N2)))",
        "CASE WHEN extract(day FROM #1 + interval '1 day') = 1 THEN #1 + interval '1 day' + trunc(#2) * interval '1 month' - interval '1 day' ELSE #1 + trunc(#2) * interval '1 month' END"),
    ("YEAR", "_", Integer, "=GET_DATE_PART(D1, 'YYYY')", "CAST(extract(year FROM CAST(#1 AS timestamp)) AS int)"),
    ("MONTH", "_", Integer, "=GET_DATE_PART(D1, 'MM')", "CAST(extract(month FROM CAST(#1 AS timestamp)) AS int)"),
    ("DAY", "_", Integer, "=GET_DATE_PART(D1, 'DD')", "CAST(extract(day FROM CAST(#1 AS timestamp)) AS int)"),
    ("HOUR", "_", Integer, "=GET_DATE_PART(D1, 'HH24')", "CAST(extract(hour FROM CAST(#1 AS timestamp)) AS int)"),
    ("MINUTE", "_", Integer, "=GET_DATE_PART(D1, 'MI')", "CAST(extract(minute FROM CAST(#1 AS timestamp)) AS int)"),
    ("UPPER UCASE", "_", Text, "=UPPER(S1)", "upper(#1)"),
    ("LOWER LCASE", "_", Text, "=LOWER(S1)", "lower(#1)"),
    ("INITCAP", "_", Text, "=INITCAP(S1)", "initcap(#1)"),
    ("LENGTH", "_", Integer, "length(#1)", "length(CAST(#1 AS text))"),
    ("LEN", "_", Integer, "length(rtrim(#1))", "length(rtrim(CAST(#1 AS text)))"),
    ("TRIM", "_", Text, "trim(#1)", "btrim(CAST(#1 AS text))"),
    ("LTRIM", "_", Text, "ltrim(#1)", "ltrim(CAST(#1 AS text))"),
    ("RTRIM", "_", Text, "rtrim(#1)", "rtrim(CAST(#1 AS text))"),
    ("TRIM", "__", Text, "trim(#1, #2)", "btrim(#1, #2)"),
    ("LTRIM", "__", Text, "ltrim(#1, #2)", "ltrim(#1, #2)"),
    ("RTRIM", "__", Text, "rtrim(#1, #2)", "rtrim(#1, #2)"),
    ("SUBSTR", "__", Text, "=IIF(-N2 > LENGTH(S1), '', SUBSTR(S1, N2))", "CASE WHEN -(#2) > length(CAST(#1 AS text)) THEN '' WHEN #2 < 0 THEN right(CAST(#1 AS text), -CAST(#2 AS int)) ELSE substr(CAST(#1 AS text), CAST(#2 AS int)) END"),
    ("SUBSTR", "___", Text, "=IIF(-N2 > LENGTH(S1), '', SUBSTR(S1, N2, N3))", "left(CASE WHEN -(#2) > length(CAST(#1 AS text)) THEN '' WHEN #2 < 0 THEN right(CAST(#1 AS text), -CAST(#2 AS int)) ELSE substr(CAST(#1 AS text), CAST(#2 AS int)) END, CAST(CASE WHEN #3 < 0 THEN 0 ELSE #3 END AS int))"),
    ("SUBSTRING", "___", Text, "substr(#1, max(#2, 1), max(#3 + min(#2 - 1, 0), 0))", "substr(#1, CAST(#2 AS int), CAST(#3 AS int))"),
    ("LEFT", "__", Text, "substr(#1, 1, #2)", "left(#1, #2)"),
    ("RIGHT", "__", Text, "substr(#1, -(#2), #2)", "right(#1, #2)"),
    ("INSTR POSSTR", "__", Integer, "instr(#1, #2)", "strpos(#1, #2)"),
    ("INSTR", "___", Integer, "=INSTR(S1, S2, N3)", ""),
    ("INSTR", "____", Integer, "=INSTR(S1, S2, N3, N4)", ""),
    ("CHARINDEX LOCATE", "__", Integer, "instr(#2, #1)", "strpos(#2, #1)"),
    ("LPAD", "__", Text, "=LPAD(S1, N2)", "lpad(CAST(#1 AS text), #2)"),
    ("LPAD", "___", Text, "=LPAD(S1, N2, S3)", "lpad(CAST(#1 AS text), #2, CAST(#3 AS text))"),
    ("RPAD", "__", Text, "=RPAD(S1, N2)", "rpad(CAST(#1 AS text), #2)"),
    ("RPAD", "___", Text, "=RPAD(S1, N2, S3)", "rpad(CAST(#1 AS text), #2, CAST(#3 AS text))"),
    ("REPLACE", "__", Text, "replace(#1, COALESCE(#2, ''), '')", "replace(#1, COALESCE(#2, ''), '')"),
    ("REPLACE", "___", Text, "replace(#1, #2, #3)", "replace(#1, #2, #3)"),
    ("CHR", "_", Text, "char(#1)", "chr(#1)"),
    ("ASCII", "_", Integer, "unicode(#1)", "ascii(#1)"),
];

/// Those that mean the same everywhere, with their results.
#[rustfmt::skip]
const PORTABLE: [(&str, Kind); 3] = [
    ("COUNT ROW_NUMBER RANK DENSE_RANK NTILE", Integer),
    ("AVG", Number),
    ("SUM MIN MAX ABS COALESCE NULLIF LAG LEAD FIRST_VALUE LAST_VALUE", Unknown),
];

/// The spellings of a part of a date, its format in the expression language, and its name in PostgreSQL.
#[rustfmt::skip]
const UNITS: [(&str, &str, &str); 6] = [
    ("YEAR YYYY YY", "YYYY", "year"), ("MONTH MON MM M", "MM", "month"), ("DAY DD D", "DD", "day"),
    ("HOUR HH HH24", "HH24", "hour"), ("MINUTE MI N", "MI", "minute"), ("SECOND SS S", "SS", "second"),
];

fn listed(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known.eq_ignore_ascii_case(name))
}

pub fn portable(name: &str) -> Option<Kind> {
    PORTABLE.iter().find(|(names, _)| listed(names, name)).map(|(_, kind)| *kind)
}

pub fn unit(name: &str) -> Option<(&'static str, &'static str)> {
    UNITS.iter().find(|(names, ..)| listed(names, name.trim_matches('\''))).map(|(_, format, unit)| (*format, *unit))
}

/// The template and the result of a call. An argument of no known kind fits any, if only one form is left.
pub fn find(name: &str, kinds: &[Kind], engine: Engine) -> Option<(&'static str, Kind)> {
    let fits = |(letter, kind): (char, &Kind)| match (letter, kind) {
        ('_', _) | (_, Unknown) | ('d', Date) | ('s', Text) => true,
        _ => letter == 'n' && kind.is_number(),
    };
    let mut forms = FUNCTIONS.iter().filter(|(names, letters, ..)| {
        listed(names, name) && letters.len() == kinds.len() && letters.chars().zip(kinds).all(fits)
    });
    let &(_, _, kind, sqlite, postgres) = forms.next()?;
    Some((if engine == Engine::Sqlite { sqlite } else { postgres }, kind)).filter(|(text, _)| !text.is_empty())
}

pub fn fill(template: &str, arguments: &[String]) -> String {
    if let Some(code) = template.strip_prefix('=') {
        return format!("pc('{}', {})", code.replace('\'', "''"), arguments.join(", "));
    }
    let mut parts = template.split('#');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + &arguments[usize::from(part.as_bytes()[0] - b'1')] + &part[1..])
}
