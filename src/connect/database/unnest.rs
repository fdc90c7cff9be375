//! PostgreSQL's statements that change many rows at once, from an array of values for each column.

use super::decode;
use super::values::spell;
use super::writer::{Change, Shape};
use crate::value::Value;

/// Appends a value with a backslash before each of `special`, as both COPY and arrays take it.
#[inline]
pub fn escaped(out: &mut Vec<u8>, value: &Value<'_>, special: impl Fn(u8) -> bool) {
    match value {
        Value::String(text) if text.bytes().any(&special) => {
            text.bytes().for_each(|byte| out.extend(special(byte).then_some(b'\\').into_iter().chain([byte])));
        }
        Value::Binary(_) => {
            out.extend_from_slice(if special(b'\\') { br"\\x" } else { br"\x" });
            spell(out, value);
        }
        _ => spell(out, value),
    }
}

/// `arrays` are the typed parameters. An update or a delete, whose keys must differ, gives a row for each that it
/// affects: the position of its values, from 1.
pub fn statement(change: &Change, arrays: &[String]) -> String {
    let Change { table, columns, .. } = change;
    let names: Vec<_> = (0..arrays.len()).map(|number| format!("v{number}")).collect();
    let pairs: Vec<_> = columns.iter().zip(&names).map(|(column, name)| format!("{column} = given.{name}")).collect();
    let (head, keys) = match change.shape {
        // In the select list the arrays stream, while in FROM they would be stored first.
        Shape::Insert => {
            return format!(
                "INSERT INTO {table} ({}) SELECT unnest({})",
                columns.join(", "),
                arrays.join("), unnest(")
            );
        }
        Shape::Update(set) => (format!("UPDATE {table} AS t SET {} FROM", pairs[..set].join(", ")), &pairs[set..]),
        _ => (format!("DELETE FROM {table} AS t USING"), &pairs[..]),
    };
    let given = format!("unnest({}) WITH ORDINALITY AS given({}, n)", arrays.join(", "), names.join(", "));
    format!("{head} {given} WHERE t.{} RETURNING given.n", keys.join(" AND t."))
}

/// The text of each column's array.
pub fn arrays(change: &Change, rows: &[&[u8]]) -> Vec<Vec<u8>> {
    let (mut arrays, mut values) = (vec![Vec::new(); change.ports.len()], Vec::new());
    for row in rows {
        decode(row, &mut values);
        for (array, &port) in arrays.iter_mut().zip(&change.ports) {
            array.push(if array.is_empty() { b'{' } else { b',' });
            if values[port].is_null() {
                array.extend_from_slice(b"NULL");
            } else {
                array.push(b'"');
                escaped(array, &values[port], |byte| matches!(byte, b'\\' | b'"'));
                array.push(b'"');
            }
        }
    }
    arrays.iter_mut().for_each(|array| array.push(b'}'));
    arrays
}
