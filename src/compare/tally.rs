//! Counts the differences, and keeps the earliest of each kind.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use super::cells::{Row, as_number, shown};
use super::layout::{Layout, SURPLUS};
use super::report::{Change, Comparison, Example, Summary};
use super::sides::Opened;

/// The rows of the lowest places.
#[derive(Clone, Default)]
struct Earliest {
    count: u64,
    rows: BTreeMap<u64, Vec<Vec<u8>>>,
}

impl Earliest {
    fn note(&mut self, rows: &[Row<'_>], most: usize) {
        self.count += 1;
        let place = rows[0].place();
        if self.rows.len() < most || self.rows.last_key_value().is_some_and(|(last, _)| place < *last) {
            self.rows.insert(place, rows.iter().map(|row| row.0.to_vec()).collect());
            if self.rows.len() > most {
                self.rows.pop_last();
            }
        }
    }

    fn add(&mut self, mut other: Self) {
        self.count += other.count;
        self.rows.append(&mut other.rows);
    }
}

#[derive(Clone, Default)]
struct Column {
    changed: Earliest,
    /// Over the missing rows less the extra ones: the hashes of its texts, its numbers, and their tolerances.
    texts: u64,
    sum: f64,
    allowance: f64,
}

pub struct Tally<'t> {
    layout: &'t Layout,
    most: usize,
    pub matched: u64,
    pub repeated_keys: [u64; 2],
    changed: u64,
    alone: [Earliest; 2],
    columns: Vec<Column>,
}

impl<'t> Tally<'t> {
    pub fn new(layout: &'t Layout, most: usize) -> Self {
        let columns = vec![Column::default(); layout.names.len() + 1];
        Self { layout, most, matched: 0, repeated_keys: [0; 2], changed: 0, alone: Default::default(), columns }
    }

    #[inline]
    pub fn pair(&mut self, rows: [Row<'_>; 2]) {
        let mut differs = false;
        if rows[0].text() != rows[1].text() {
            for (column, _) in self.layout.differences(rows) {
                self.columns[column].changed.note(&rows, self.most);
                differs = true;
            }
        }
        *(if differs { &mut self.changed } else { &mut self.matched }) += 1;
    }

    pub fn alone(&mut self, side: usize, row: Row<'_>) {
        self.alone[side].note(&[row], self.most);
        for (at, (column, cell)) in self.columns.iter_mut().zip(row.cells()).enumerate() {
            if let Some(number) = self.layout.is_tolerant(at).then(|| as_number(cell)).flatten() {
                column.sum += [number, -number][side];
                column.allowance += self.layout.tolerance.bound(number, number) / 2.0 + number.abs() * 1e-15;
            } else {
                let hash = foldhash::quality::FixedState::default().hash_one(cell);
                column.texts = column.texts.wrapping_add([hash, hash.wrapping_neg()][side]);
            }
        }
    }

    pub fn add(mut self, other: Self) -> Self {
        self.matched += other.matched;
        self.changed += other.changed;
        for (side, alone) in other.alone.into_iter().enumerate() {
            self.alone[side].add(alone);
            self.repeated_keys[side] += other.repeated_keys[side];
        }
        for (own, other) in self.columns.iter_mut().zip(other.columns) {
            own.changed.add(other.changed);
            own.texts = own.texts.wrapping_add(other.texts);
            own.sum += other.sum;
            own.allowance += other.allowance;
        }
        self
    }

    pub fn report(self, sides: &[Opened<'_>; 2], rows: [u64; 2]) -> Comparison {
        let layout = self.layout;
        let name = |column: usize| layout.names.get(column).map_or(SURPLUS, String::as_str).to_owned();
        let example = |side: usize, row: &[u8], is_wanted: &dyn Fn(usize) -> bool| {
            let (line, file) = sides[side].locate(Row(row).place());
            let cells = Row(row).cells().enumerate();
            let cells = cells.filter(|&(at, cell)| is_wanted(at) && (at < layout.names.len() || !cell.is_empty()));
            Example {
                file,
                line,
                values: cells.map(|(at, cell)| (name(at), shown(cell))).collect(),
                left: None,
                right: None,
            }
        };
        let [missing_examples, extra_examples] = [0, 1].map(|side| {
            self.alone[side].rows.values().take(self.most).map(|rows| example(side, &rows[0], &|_| true)).collect()
        });
        let change = |(at, column): (usize, &Column)| {
            let example = |rows: &Vec<Vec<u8>>| {
                let [left, right] = [0, 1].map(|side| Row(&rows[side]).cells().nth(at).map(shown));
                Example { left, right, ..example(0, &rows[0], &|column| layout.keys.contains(&column)) }
            };
            let examples = column.changed.rows.values().take(self.most).map(example).collect();
            Change { column: name(at), rows: column.changed.count, examples }
        };
        let [missing, extra] = self.alone.each_ref().map(|it| it.count);
        let is_suspect =
            |(_, it): &(usize, &Column)| missing == extra && (it.texts != 0 || it.sum.abs() > it.allowance);
        let [left, right] = [0, 1].map(|side| Summary {
            name: sides[side].name.clone(),
            rows: rows[side],
            header: layout.headers[side] || sides[side].is_table(),
            repeated_keys: self.repeated_keys[side],
        });
        let has_lone_columns = layout.lone.iter().any(|it| !it.is_empty());
        let same = missing + extra + self.changed == 0 && !has_lone_columns;
        let hint = match sides.each_ref().map(|side| side.first.len()) {
            _ if same || sides.iter().all(Opened::is_table) => None,
            _ if has_lone_columns => Some("if a first line is no header, give --no-header or --skip-rows".into()),
            [a, b] if a != b && a.min(b) > 0 && !(left.header && right.header) => {
                Some(format!("the first lines have {a} and {b} fields; --skip-rows passes over a title"))
            }
            _ => None,
        };
        Comparison {
            same,
            hint,
            left,
            right,
            key: layout.keys.iter().copied().map(name).collect(),
            matched: self.matched,
            missing,
            extra,
            changed: self.changed,
            missing_columns: layout.lone[0].clone(),
            extra_columns: layout.lone[1].clone(),
            columns: self.columns.iter().enumerate().filter(|it| it.1.changed.count > 0).map(change).collect(),
            unpaired_differ_in: self.columns.iter().enumerate().filter(is_suspect).map(|it| name(it.0)).collect(),
            missing_examples,
            extra_examples,
        }
    }
}
