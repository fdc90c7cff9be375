//! Whether the first lines name the columns.

use std::collections::BTreeSet;

use super::Options;
use super::cells::{as_date, as_number};
use super::sides::Opened;

pub struct Guess {
    /// By side.
    pub named: [bool; 2],
    /// A wrong guess could hide a difference, and nothing bears it out.
    pub is_doubtful: bool,
}

pub fn bare(name: &str) -> &str {
    name.trim().trim_start_matches('#').trim()
}

pub fn folded(name: &str) -> String {
    bare(name).to_lowercase()
}

fn is_typed(cell: &str) -> bool {
    let cell = cell.trim();
    cell.bytes().all(|it| it.is_ascii_digit())
        || as_number(cell.as_bytes()).is_some()
        || as_date(cell.as_bytes()).is_some()
}

/// The first line's fields that stand above nothing but numbers or dates.
pub fn above_typed<'o>(side: &'o Opened<'_>) -> impl Iterator<Item = &'o str> {
    let is_above = |&at: &usize| {
        let mut below = side.next.iter().filter_map(|row| row.get(at)).filter(|it| !it.trim().is_empty()).peekable();
        below.peek().is_some() && below.all(|it| is_typed(it))
    };
    (0..side.first.len()).filter(is_above).map(|at| side.first[at].0.as_str())
}

pub fn guess(sides: &[Opened<'_>; 2], options: &Options) -> Guess {
    let names = sides.each_ref().map(|side| side.first.iter().map(|it| folded(&it.0)).collect::<BTreeSet<_>>());
    let could_be = sides.each_ref().map(|side| {
        let is_name = |name: &str| name.contains(char::is_alphabetic) && !is_typed(name);
        let mut given = side.first.iter().map(|it| bare(&it.0)).filter(|it| !it.is_empty()).peekable();
        side.is_table() || given.peek().is_some() && given.all(is_name)
    });
    let shared = names[0].intersection(&names[1]).filter(|it| !it.is_empty()).count();
    let agreed = could_be == [true; 2] && 2 * shared >= names[0].len().min(names[1].len());
    let is_asked = [0, 1].map(|side| {
        options.named().filter(|name| name.parse::<usize>().is_err()).any(|name| names[side].contains(&folded(name)))
    });
    let named = [0, 1].map(|side| {
        let is_marked = could_be[side] && sides[side].first[0].0.starts_with('#');
        let is_named = options.header.unwrap_or(agreed || is_marked || is_asked[side]);
        sides[side].is_table() || is_named && !sides[side].first.is_empty()
    });
    let is_value = |name: &str| ["", "null", "na", "n/a", "nan", "none", "nil"].contains(&&*folded(name));
    let is_shown = |side: &Opened<'_>| side.is_table() || above_typed(side).any(|name| !is_value(name));
    // Two lines that are the same hide nothing, whatever they are.
    let is_borne_out = sides[0].first == sides[1].first || is_asked.contains(&true) || sides.iter().any(is_shown);
    let is_guessed = |side: usize| named[side] && !sides[side].is_table() && !is_asked[side];
    Guess { named, is_doubtful: options.header.is_none() && (0..2).any(is_guessed) && !(agreed && is_borne_out) }
}
