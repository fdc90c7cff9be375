//! The row error log, in the layout of PowerCenter's flat file.

use super::ledger::Role;
use crate::connect::flat_file::write_plain;
use crate::plan::ErrorLog;
use crate::value::{Date, Value};

pub const HEADER: &str = "Transformation||Transformation Mapplet Name||Transformation Group||Partition Index||\
    Transformation Row ID||Error Sequence||Error Timestamp||Error UTC Time||Error Code||Error Message||Error Type||\
    Transformation Data||Source Mapplet Name||Source Name||Source Row ID||Source Row Type||Source Data\n";

/// One row that was skipped, rejected or dropped.
pub struct Entry<'e> {
    pub instance: &'e str,
    pub role: Option<Role>,
    /// It was flagged or filtered, and met no error.
    pub is_intended: bool,
    pub cause: &'e str,
    /// The row as its step had it, where the step knows.
    pub values: Option<Vec<Value<'e>>>,
    pub source: &'e str,
    pub partition: usize,
    pub row: u64,
    pub source_values: Option<Vec<Value<'e>>>,
    /// Local, and in seconds since 1970.
    pub time: (Date, i64),
}

/// A value's text with no scale imposed on it.
pub fn write_exact(out: &mut Vec<u8>, value: &Value<'_>) {
    match value {
        Value::Double(n) => out.extend_from_slice(n.to_string().as_bytes()),
        Value::Decimal(n) => out.extend_from_slice(n.to_string().as_bytes()),
        value => write_plain(out, value, 0),
    }
}

impl Entry<'_> {
    pub fn line(&self, log: &ErrorLog) -> String {
        let cell = |value: &Value<'_>| {
            let mut text = if value.is_null() { b"N:".to_vec() } else { b"D:".to_vec() };
            write_exact(&mut text, value);
            String::from_utf8_lossy(&text).replace(['\r', '\n'], " ")
        };
        let data = |values: Option<&Vec<Value<'_>>>, wanted: bool| match values {
            _ if !wanted => String::new(),
            Some(values) => values.iter().map(cell).collect::<Vec<_>>().join(&log.delimiter),
            None => "U:".into(),
        };
        let (mapplet, name) = self.instance.rsplit_once('.').unwrap_or(("N/A", self.instance));
        let (kind, values) = match self.role {
            Some(Role::Source | Role::Lookup) => (1, self.source_values.as_ref()),
            Some(Role::Target) => (2, self.values.as_ref()),
            None => (3, self.values.as_ref()),
        };
        let code = if self.is_intended { 0 } else { [3065, 8229, 11019][kind - 1] };
        let (Self { source, row, partition, cause, .. }, (local, seconds)) = (self, self.time);
        let (own, from) = (data(values, log.row_data), data(self.source_values.as_ref(), log.source_row_data));
        let (stamp, partition) = (local.format("%m/%d/%Y %H:%M:%S"), partition + 1);
        format!(
            "{name}||{mapplet}||Input||{partition}||{row}||1||{stamp}||{seconds}||{code}||{cause}||{kind}||{own}||N/A||{source}||{row}||0||{from}\n"
        )
    }
}
