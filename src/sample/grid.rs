//! Rows for a person to read.

use serde_json::Value as Json;

use crate::connect::database::spell;
use crate::settings::secrets;
use crate::value::{Owned, Value};

/// A decimal is a string, since JSON's readers would round it.
pub fn cell(value: &Owned) -> Json {
    match value.get() {
        Value::Null => Json::Null,
        Value::Integer(n) => n.into(),
        Value::Double(n) if n.fract() == 0.0 && n.abs() < 1e15 => (n as i64).into(),
        Value::Double(n) => n.into(),
        other => {
            let mut text = Vec::new();
            spell(&mut text, &other);
            secrets::mask(&String::from_utf8_lossy(&text)).into()
        }
    }
}

/// A string is in quotes where it could be taken for something else.
pub fn shown(cell: &Json) -> String {
    match cell {
        Json::Null => "NULL".into(),
        Json::String(text) if text == "NULL" => cell.to_string(),
        Json::String(text) => crate::plan::normal::legible(text),
        other => other.to_string(),
    }
}

pub fn table(names: &[String], rows: &[Vec<Json>]) -> String {
    let lines: Vec<Vec<String>> =
        [names.to_vec()].into_iter().chain(rows.iter().map(|row| row.iter().map(shown).collect())).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(40);
    let widths: Vec<usize> = (0..names.len()).map(width).collect();
    let line = |cells: &Vec<String>| {
        cells.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}")).collect::<String>()
    };
    lines.iter().filter(|cells| !cells.is_empty()).map(|cells| line(cells).trim_end().to_owned() + "\n").collect()
}
