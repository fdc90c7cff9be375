//! What is done to SQL as text, before it is parsed or where it never is.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::diagnostic::{Diagnostic, Result};
use crate::settings::Parameters;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Piece {
    Code,
    Literal,
    Name,
    Comment,
}

/// Cuts SQL where quotes and comments open and close. One that never closes runs to the end.
pub(super) fn pieces(mut text: &str) -> impl Iterator<Item = (Piece, &str)> {
    const PAIRS: [(&str, &str, Piece); 5] = [
        ("'", "'", Piece::Literal),
        ("\"", "\"", Piece::Name),
        ("[", "]", Piece::Name),
        ("--", "\n", Piece::Comment),
        ("/*", "*/", Piece::Comment),
    ];
    let opening = |text: &[u8]| PAIRS.into_iter().find(|(open, ..)| text.starts_with(open.as_bytes()));
    std::iter::from_fn(move || {
        let (piece, end) = match opening(text.as_bytes()) {
            Some((open, close, piece)) => {
                (piece, text[open.len()..].find(close).map(|at| at + open.len() + close.len()))
            }
            None => (Piece::Code, (0..text.len()).find(|&at| opening(&text.as_bytes()[at..]).is_some())),
        };
        let taken;
        (taken, text) = text.split_at(end.unwrap_or(text.len()));
        (!taken.is_empty()).then_some((piece, taken))
    })
}

/// Replaces the matches that are outside quotes and comments.
pub fn replace_in_code(text: &str, pattern: &Regex, mut replacement: impl FnMut(&Captures) -> String) -> String {
    let replace =
        |(piece, text)| if piece == Piece::Code { pattern.replace_all(text, &mut replacement) } else { text.into() };
    pieces(text).map(replace).collect()
}

/// Replaces each piece but the comments. `replace` is told whether the piece is a literal.
pub fn replace_pieces(text: &str, mut replace: impl FnMut(&str, bool) -> String) -> String {
    let replace = |(piece, text): (_, &str)| {
        if piece == Piece::Comment { text.into() } else { replace(text, piece == Piece::Literal) }
    };
    pieces(text).map(replace).collect()
}

/// Respells each `?1`, `?2` and so on. `spell` is given the number less one.
pub fn placeholders(text: &str, mut spell: impl FnMut(usize) -> String) -> String {
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\?([1-9][0-9]{0,3})").expect("a valid pattern"));
    replace_in_code(text, &NUMBERED, |found| spell(found[1].parse::<usize>().expect("digits") - 1))
}

/// The statements of pre- or post-SQL. `\;` is a semicolon that ends none.
pub fn split(script: &str) -> Vec<String> {
    let mut statements = vec![String::new()];
    for (piece, text) in pieces(script) {
        for part in text.split_inclusive(';') {
            let open = statements.last_mut().expect("at least one");
            match (part.strip_suffix("\\;"), part.strip_suffix(';')) {
                (Some(before), _) => open.extend([before, ";"]),
                (_, Some(before)) if piece == Piece::Code => {
                    open.push_str(before);
                    statements.push(String::new());
                }
                _ => open.push_str(part),
            }
        }
    }
    statements.retain(|it| pieces(it).any(|(piece, text)| piece != Piece::Comment && !text.trim().is_empty()));
    statements.iter().map(|statement| statement.trim().into()).collect()
}

/// Whether a statement's first word makes it a query.
pub fn is_query(statement: &str) -> bool {
    let mut words =
        pieces(statement).filter(|it| it.0 == Piece::Code).flat_map(|it| it.1.split(|it: char| !it.is_alphabetic()));
    words
        .find(|word| !word.is_empty())
        .is_some_and(|word| ["SELECT", "WITH"].iter().any(|it| it.eq_ignore_ascii_case(word)))
}

/// Pastes in parameters. A value that came from a row is never read as more than a name or as literals.
pub fn paste(text: &str, parameters: &Parameters) -> Result<String> {
    static DATA: LazyLock<Regex> = LazyLock::new(|| {
        let literal = r"\s*(?:[+-]?[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?|'(?:[^']|'')*')\s*";
        Regex::new(&format!(r"^(?:[\pL_][\w$#]*(?:\.[\pL_][\w$#]*)*|{literal}(?:,{literal})*)$"))
            .expect("a valid pattern")
    });
    // Where a row's value stands is known only once the other values, which may hold quotes, are in place.
    let mut held = Vec::new();
    let marked = parameters.expand_with(&text.replace('\0', ""), |_, found| {
        let (name, value) = found?;
        let from_row = parameters.is_from_row(name);
        held.extend(from_row.then(|| (name.to_owned(), value.to_owned())));
        Some(if from_row { "\0".into() } else { value.replace('\0', "") })
    });
    let (mut pasted, mut held) = (String::new(), held.into_iter());
    for (piece, text) in pieces(&marked) {
        for part in text.split_inclusive('\0') {
            pasted.push_str(part.trim_end_matches('\0'));
            let Some((name, value)) = part.ends_with('\0').then(|| held.next()).flatten() else { continue };
            match piece {
                Piece::Comment => {}
                Piece::Literal => pasted.push_str(&value.replace('\'', "''").replace("\\;", "\\\\;")),
                Piece::Name if !value.contains(['"', ']']) => pasted.push_str(&value),
                // After a minus, a negative number would open a comment.
                Piece::Code if DATA.is_match(&value) => {
                    pasted.extend([if value.starts_with('-') { " " } else { "" }, &value])
                }
                _ => {
                    let message =
                        format!("{name} has a value from a row that is not a name, a literal or a list of literals");
                    return Err(
                        Diagnostic::new("unsafe-sql-value", message).remedy(format!("write '{name}' in quotes"))
                    );
                }
            }
        }
    }
    Ok(pasted)
}

/// A name as SQL spells it: bare where it can be, so that each database folds its case in its own way.
pub fn quoted(name: &str) -> String {
    const RESERVED: &str = "ALL AND ANY AS ASC BETWEEN BY CASE CAST CHECK COLUMN CONSTRAINT CREATE CURRENT DEFAULT DELETE \
        DESC DISTINCT DROP ELSE END EXCEPT EXISTS FOR FOREIGN FROM FULL GROUP HAVING IN INDEX INSERT INTERVAL INTO IS JOIN \
        KEY LEFT LIKE LIMIT MINUS NOT NULL OFFSET ON OR ORDER PRIMARY REFERENCES RIGHT ROWNUM SELECT SET TABLE THEN TO TOP \
        TRANSACTION UNION UNIQUE UPDATE USER USING VALUES WHEN WHERE WINDOW WITH";
    let plain = name.starts_with(char::is_alphabetic) && name.chars().all(|it| it.is_alphanumeric() || it == '_');
    static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| RESERVED.split(' ').collect());
    if plain && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(name)) {
        return name.into();
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A join in PowerCenter's braces, and the conditions around it.
pub fn take_braces(text: &str) -> Option<(String, String)> {
    static MARKS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [r"[{}]", r"(?is)^\s*(?:oj\s+)?(.*\bjoin\b.*)$", r"(?i)^\s*and\b|\band\s*$"]
            .map(|it| Regex::new(it).expect("a valid pattern"))
    });
    let marked = replace_in_code(text, &MARKS[0], |_| "\0".into());
    let [before, join, after] = marked.split('\0').collect::<Vec<_>>()[..] else { return None };
    let around = [before, after].map(|it| MARKS[2].replace_all(it, "").trim().to_owned());
    let around: Vec<_> = around.into_iter().filter(|it| !it.is_empty()).collect();
    Some((MARKS[1].captures(join)?[1].into(), around.join("\nAND ")))
}

/// Makes a join in braces, in the FROM or the WHERE of an override, its FROM clause.
pub fn unbrace(query: &str) -> String {
    static PLACES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r#"(?is)\bFROM\s+([\w\s,.$#"]+?)\s+WHERE\s+([^{}]*)\{([^{}]*)\}"#, r"(?is)\{([^{}]*\bjoin\b[^{}]*)\}"]
            .map(|it| Regex::new(it).expect("a valid pattern"))
    });
    let Some((join, _)) = take_braces(query) else { return query.into() };
    let moved = PLACES[0].replace(query, |found: &Captures| {
        let table = |item: &str| item.split_whitespace().last().unwrap_or_default().to_owned();
        let others: String =
            found[1].split(',').filter(|it| !mentions(&join, &table(it))).map(|it| format!(",{it}")).collect();
        format!("FROM {join}{others} WHERE {} 1 = 1 ", &found[2])
    });
    PLACES[1].replace(&moved, regex::NoExpand(&join)).into_owned()
}

/// Whether some word of the text is this table's name, without its schema.
pub fn mentions(text: &str, table: &str) -> bool {
    let (text, name) =
        (text.to_lowercase(), table.rsplit('.').next().unwrap_or(table).trim_matches('"').to_lowercase());
    let is_part = |it: char| it.is_alphanumeric() || it == '_';
    text.match_indices(&name)
        .any(|(at, _)| !text[..at].ends_with(is_part) && !text[at + name.len()..].starts_with(is_part))
}

/// The text without its comments.
pub fn code(text: &str) -> String {
    pieces(text).map(|(piece, text)| if piece == Piece::Comment { " " } else { text }).collect()
}
