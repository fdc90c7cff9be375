//! Reads a fixed-width file's opening records, to see how they end and whether they fit the definition.

use std::ops::Range;

use bumpalo::Bump;

use super::fields::Fields;
use super::opening::{self, BYTES};
use super::records::Records;
use super::scan::Index;
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::Context;
use crate::settings::FileFormat;
use crate::value::Date;

pub struct RecordOpening<'a> {
    pub file: &'a str,
    pub head: &'a [u8],
    pub today: Date,
}

impl RecordOpening<'_> {
    fn records(&self, records: &Records, skip: u64) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        records.cut(self.head, self.head.len() < BYTES, usize::MAX, &mut found);
        found.into_iter().skip(skip as usize).filter(|record| !record.is_empty()).take(opening::ROWS).collect()
    }

    /// The number of opening rows, and why each that does not fit does not.
    fn trial(&self, records: &Records, fields: &Fields, skip: u64) -> (usize, Vec<String>) {
        let (found, arena, mut text) = (self.records(records, skip), Bump::new(), Vec::new());
        let context = Context { arena: &arena, now: self.today };
        let rows = records.read(fields, (self.head, &found), (&mut text, &mut Index::default()), "", &context);
        (found.len(), rows.skipped.into_iter().map(|(_, cause)| cause).collect())
    }

    /// Makes `records` end at line ends if the file's lines are its records. Gives a warning if they are not.
    pub fn check(&self, records: &mut Records, fields: &Fields, skip: u64) -> Result<Option<String>> {
        records.meet(self.head);
        let mut lined = records.clone();
        lined.lined = true;
        let has_lines = records.textual && records.has_line_end(self.head);
        if has_lines && !records.lined && records.pad > 0 {
            let mut lines = self.records(&lined, skip);
            lines.retain(|line| !records.is_empty_line(&self.head[line.clone()]));
            let lengths = records.width..records.width + records.pad;
            records.lined =
                lines.iter().filter(|line| lengths.contains(&line.len())).count() * 2 > lines.len() || lines.is_empty();
        }
        let (rows, causes) = self.trial(records, fields, skip);
        let torn = |record: &&Range<usize>| has_lines && records.has_line_end(&self.head[(*record).clone()]);
        let torn = self.records(records, skip).iter().filter(torn).count();
        if let Some(other) = opening::day_and_month_swapped(fields).filter(|_| !causes.is_empty())
            && let Ok(other) = Fields::new(fields.columns.clone(), other)
            && opening::is_swapped(rows, causes.len(), self.trial(records, &other, skip).1.len())
        {
            return Err(self.refusal(rows, &causes, &format!("datetime-format={}", other.format.datetime_format)));
        }
        // The first record is in its place even where all the others have drifted.
        if !causes.is_empty()
            && (causes.len() * 10 >= rows * 9 || torn > 0 && causes.len() * 2 >= rows)
            && let Some(setting) = self.better(records, fields, skip)
        {
            return Err(self.refusal(rows, &causes, &setting));
        }
        Ok((torn > 0).then(|| {
            format!("{} is cut into records of {} bytes across its line ends; --set INSTANCE.line-sequential=yes reads it by lines", self.file, records.width + records.pad)
        }))
    }

    fn refusal(&self, rows: usize, causes: &[String], setting: &str) -> Diagnostic {
        let problem = format!("{} of its first {rows} rows do not fit its definition ({})", causes.len(), causes[0]);
        Diagnostic::new("file-contradicts-definition", format!("{}: {problem}", self.file))
            .remedy(format!("it reads with --set 'INSTANCE.{setting}'"))
    }

    /// Another setting that reads the file.
    fn better(&self, records: &Records, fields: &Fields, skip: u64) -> Option<String> {
        let reads = |records: &Records, fields: &Fields, skip| {
            let (rows, causes) = self.trial(records, fields, skip);
            rows > 0 && causes.len() * 5 <= rows
        };
        let shaped = |lined, pad| {
            let mut other = records.clone();
            (other.lined, other.pad) = (lined, pad);
            reads(&other, fields, skip)
        };
        let spelled = |format| Fields::new(fields.columns.clone(), format).is_ok_and(|it| reads(records, &it, skip));
        let dated = |format: &String| spelled(FileFormat { datetime_format: format.clone(), ..fields.format.clone() });
        let pointed = |&decimal_separator: &char| spelled(FileFormat { decimal_separator, ..fields.format.clone() });
        (records.has_line_end(self.head) && shaped(true, records.pad))
            .then(|| "line-sequential=yes".into())
            .or_else(|| (0..=2).find(|&pad| !records.lined && shaped(false, pad)).map(|pad| format!("pad-bytes={pad}")))
            .or_else(|| [',', '.'].into_iter().find(pointed).map(|point| format!("decimal-separator={point}")))
            .or_else(|| opening::date_formats().find(dated).map(|format| format!("datetime-format={format}")))
            .or_else(|| {
                (1..=20)
                    .map(|more| skip.saturating_add(more))
                    .find(|&skip| reads(records, fields, skip))
                    .map(|skip| format!("skip-rows={skip}"))
            })
    }
}
