//! The audit as a workbook, a sheet for each list. Every cell is a number or text, and none a formula.

use rust_xlsxwriter::{Color, Format, Workbook, XlsxError};

use super::{Audit, Dataset, Object};

/// Excel's limits.
const MOST_ROWS: usize = 1_048_575;
const LONGEST_CELL: usize = 32_767;

enum Cell {
    Number(usize),
    Text(String),
}

impl From<usize> for Cell {
    fn from(number: usize) -> Self {
        Self::Number(number)
    }
}

impl From<bool> for Cell {
    fn from(flag: bool) -> Self {
        (if flag { "yes" } else { "no" }).into()
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(match text.len() > LONGEST_CELL {
            true => format!("{}…", &text[..text.floor_char_boundary(LONGEST_CELL - 1)]),
            false => text.into(),
        })
    }
}

impl From<&String> for Cell {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl FromIterator<String> for Cell {
    fn from_iter<I: IntoIterator<Item = String>>(items: I) -> Self {
        (&items.into_iter().collect::<Vec<_>>().join(", ")).into()
    }
}

/// A sheet's rows, from a heading and a value for each column.
macro_rules! sheet {
    ($book:expr, $name:expr, $it:pat in $items:expr => { $($heading:literal: $value:expr),* $(,)? }) => {
        add($book, $name, &[$($heading),*], $items.into_iter().map(|$it| vec![$(Cell::from($value)),*]).collect())?
    };
}

fn add(book: &mut Workbook, name: &str, headings: &[&str], rows: Vec<Vec<Cell>>) -> Result<(), XlsxError> {
    let style = Format::new().set_bold().set_font_color(Color::White).set_background_color(0x1F3A5F);
    for (number, rows) in (1..).zip(rows.chunks(MOST_ROWS).chain(rows.is_empty().then_some(&[][..]))) {
        let sheet =
            book.add_worksheet().set_name(if number == 1 { name.into() } else { format!("{name} {number}") })?;
        for (column, heading) in (0..).zip(headings) {
            sheet.write_string_with_format(0, column, *heading, &style)?;
            let mut width = heading.len() + 2;
            for (row, cells) in (1..).zip(rows) {
                match &cells[usize::from(column)] {
                    Cell::Number(number) => sheet.write_number(row, column, *number as f64)?,
                    Cell::Text(text) => (width = width.max(text.len()), sheet.write_string(row, column, text)?).1,
                };
            }
            sheet.set_column_width(column, width.min(70) as f64 + 2.0)?;
        }
        sheet.set_freeze_panes(1, 0)?.autofilter(0, 0, rows.len() as u32, headings.len() as u16 - 1)?;
    }
    Ok(())
}

fn causes(object: &Object) -> Cell {
    object
        .problems
        .iter()
        .map(|it| it.code)
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .map(String::from)
        .collect()
}

pub fn workbook(audit: &Audit) -> Result<Vec<u8>, XlsxError> {
    let book = &mut Workbook::new();
    let named = |mappings: &[usize]| mappings.iter().map(|&it| audit.mappings[it].object.title()).collect::<Cell>();
    let summary = audit.totals().map(|(label, count)| (label, Cell::from(count)));
    sheet!(book, "Summary", it in summary.into_iter().chain([("Complexity", (&audit.complexity_formula).into())]) => {
        "Measure": it.0, "Value": it.1,
    });
    sheet!(book, "Folders", it in &audit.folders => {
        "Folder": &it.name, "Workflows": it.workflows, "Sessions": it.sessions, "Mappings": it.mappings,
        "Mappings that run": it.runnable_mappings, "Complexity": it.complexity, "Findings": it.findings,
    });
    sheet!(book, "Workflows", it in &audit.workflows => {
        "Folder": &it.object.folder, "Workflow": &it.object.name, "Worklet": it.worklet, "Runs": it.object.runnable,
        "Blocked by": causes(&it.object), "Tasks": it.tasks, "Sessions": it.sessions.len(), "Wave": it.wave,
        "Place": &it.object.place,
    });
    sheet!(book, "Sessions", it in &audit.sessions => {
        "Folder": &it.object.folder, "Session": &it.object.name,
        "Workflow": it.workflow.map_or("", |it| &audit.workflows[it].object.name), "Mapping": &it.mapping_name,
        "Active": it.active, "Runs": it.object.runnable, "Blocked by": causes(&it.object), "Place": &it.object.place,
    });
    sheet!(book, "Mappings", it in &audit.mappings => {
        "Folder": &it.object.folder, "Mapping": &it.object.name, "Valid": it.valid, "Runs": it.object.runnable,
        "Blocked by": causes(&it.object), "Sources": it.sources, "Targets": it.targets,
        "Transformations": it.transformations, "Complexity": it.complexity, "Band": it.band, "Wave": it.wave,
        "Sessions": it.sessions.len(), "Place": &it.object.place,
    });
    for (name, datasets) in [("Tables", &audit.tables), ("Files", &audit.files)] {
        sheet!(book, name, Dataset { name, locations, written_by, read_by } in datasets => {
            "Name": name, "Where": &locations.join(", "), "Written by": named(written_by), "Read by": named(read_by),
        });
    }
    sheet!(book, "Connections", it in &audit.connections => {
        "Connection": &it.name, "Kind": &it.kind, "Mappings": it.mappings.len(), "Used by": named(&it.mappings),
    });
    sheet!(book, "Commands", it in &audit.commands => {
        "Folder": &it.folder, "Task": &it.owner, "Command": &it.command, "Place": &it.place,
    });
    sheet!(book, "Blockers", it in &audit.blockers => {
        "Cause": it.code, "Mappings": it.mappings, "Only cause of": it.only_cause_of, "Sessions": it.sessions,
        "Workflows": it.workflows, "Example": &it.example, "Remedy": &it.remedy,
    });
    sheet!(book, "Findings", it in &audit.findings => {
        "Rule": it.code, "Severity": it.severity.word(), "Folder": &it.folder, "Object": &it.object,
        "Instance": &it.instance, "Finding": &it.message, "Remedy": it.remedy, "Place": &it.place,
    });
    sheet!(book, "Rules", it in &audit.rules => {
        "Rule": it.rule.code, "Severity": it.rule.severity.word(), "Findings": it.findings, "Title": it.rule.title,
        "Why": it.rule.doc, "Remedy": it.rule.remedy,
    });
    sheet!(book, "Duplicates", it in &audit.duplicates => {
        "Copies": it.mappings.len(), "Same data": it.same_data, "Mappings": named(&it.mappings),
    });
    sheet!(book, "Unused", it in &audit.unused => {
        "Kind": &it.kind, "Folder": &it.folder, "Name": &it.name, "Reason": &it.reason, "Place": &it.place,
    });
    let cycles = audit.order.iter().flat_map(|wave| &wave.cycles).zip(1..);
    let cycles: hashbrown::HashMap<_, usize> =
        cycles.flat_map(|(all, number)| all.iter().map(move |it| (it, number))).collect();
    sheet!(book, "Order", it in audit.order.iter().flat_map(|wave| &wave.mappings) => {
        "Wave": audit.mappings[*it].wave, "Folder": &audit.mappings[*it].object.folder,
        "Mapping": &audit.mappings[*it].object.name, "Complexity": audit.mappings[*it].complexity,
        "Moves with group": cycles.get(it).map_or(Cell::from(""), |&it| it.into()),
    });
    if !audit.unreadable.is_empty() {
        sheet!(book, "Unreadable", it in &audit.unreadable => { "Place": &it.place, "Cause": &it.message });
    }
    book.save_to_buffer()
}
