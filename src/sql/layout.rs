//! A statement over several lines, for people to read.

use sqlparser::parser::{Parser, ParserOptions};

use super::{Exported, replace_pieces};

/// The parser's recursion needs a bound.
const LONGEST: usize = 1 << 16;

/// Only blanks and the case of keywords change. What has short lines already, or would change more, stays as it is.
pub fn laid_out(text: &str) -> String {
    let essence =
        |text: &str| {
            replace_pieces(text, |piece, is_literal| {
                if is_literal { piece.into() } else { piece.to_uppercase().split_whitespace().collect() }
            })
        };
    let width = if text.trim().contains('\n') { 100 } else { 60 };
    let is_worth = text.len() < LONGEST && text.lines().any(|line| line.len() > width);
    let parser = Parser::new(&Exported).with_options(ParserOptions::new().with_unescape(false));
    let parsed =
        is_worth.then(|| parser.try_with_sql(text).ok()?.parse_statements().ok()).flatten().unwrap_or_default();
    let pretty: String = parsed.iter().map(|statement| format!("{statement:#}")).collect();
    let indented = |line: &str| format!("{}{line}", &line[..line.len() - line.trim_start().len()]);
    let pretty = pretty.lines().map(indented).collect::<Vec<_>>().join("\n");
    if essence(&pretty) == essence(text) { pretty } else { text.into() }
}

/// A CREATE TABLE that was written on one line.
pub fn a_column_a_line(create: &str) -> String {
    let (head, columns) = create.split_once(" (").unwrap_or_default();
    let (mut text, mut depth) = (format!("{head} (\n    "), 0);
    for piece in columns.strip_suffix(')').unwrap_or(columns).split_inclusive(", ") {
        depth += piece.matches('(').count() as i32 - piece.matches(')').count() as i32;
        text += &if depth == 0 && piece.ends_with(", ") { format!("{}\n    ", piece.trim_end()) } else { piece.into() };
    }
    text + "\n)"
}
