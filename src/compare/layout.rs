//! Which column of one side stands for which of the other, and how each is compared.

use super::Options;
use super::cells::{EMPTY_STRING, END, Row, Rule, Tolerance, as_number};
use super::header::{bare, folded};
use super::sides::Opened;
use crate::diagnostic::{Diagnostic, Result};
use crate::sql::Kind;

pub const SURPLUS: &str = "(surplus fields)";

pub struct Layout {
    /// Of the columns that are compared. A row has one cell more, for surplus fields.
    pub names: Vec<String>,
    pub rules: Vec<Rule>,
    pub keys: Vec<usize>,
    /// Where each side has each column.
    pub positions: [Vec<usize>; 2],
    pub widths: [usize; 2],
    /// The side's first line is no row.
    pub headers: [bool; 2],
    /// The columns that one side alone has.
    pub lone: [Vec<String>; 2],
    /// The options' columns that were not found.
    pub unknown: Vec<String>,
    pub tolerance: Tolerance,
    /// How many columns are tolerant.
    pub dimensions: usize,
    trim: bool,
    keeps_empty: bool,
}

impl Layout {
    /// `named` are the sides whose columns have names.
    pub fn new(sides: &[Opened<'_>; 2], named: [bool; 2], options: &Options) -> Result<Self> {
        let mut columns = sides.each_ref().map(|side| side.first.clone());
        let width = columns[0].len().max(columns[1].len());
        for (columns, _) in columns.iter_mut().zip(named).filter(|(_, named)| *named) {
            columns.truncate(columns.iter().rposition(|it| !bare(&it.0).is_empty()).map_or(1, |last| last + 1));
        }
        for side in [0, 1].into_iter().filter(|&side| !named[side]) {
            let numbered = || (1..=width).map(|number| (number.to_string(), Kind::Unknown)).collect();
            columns[side] = if named[1 - side] { columns[1 - side].clone() } else { numbered() };
        }
        let is = |wanted: &str, at: usize, side: usize| match columns
            .iter()
            .flatten()
            .any(|it| folded(&it.0) == folded(wanted))
        {
            true => folded(&columns[side][at].0) == folded(wanted),
            false => side == 0 && wanted.parse() == Ok(at + 1),
        };
        let among = |list: &[String], at, side| list.iter().any(|wanted| is(wanted, at, side));
        let tolerance = options.tolerance.unwrap_or_default();
        let mut layout = Self {
            names: Vec::new(),
            rules: Vec::new(),
            keys: Vec::new(),
            positions: Default::default(),
            widths: columns.each_ref().map(Vec::len),
            headers: [0, 1].map(|side| named[side] && !sides[side].is_table()),
            lone: Default::default(),
            unknown: Vec::new(),
            tolerance,
            dimensions: 0,
            trim: options.trim,
            keeps_empty: options.strict_nulls || sides.iter().all(Opened::is_table),
        };
        let mut unpaired: Vec<(usize, String)> = columns[1].iter().map(|it| folded(&it.0)).enumerate().collect();
        for (at, (name, kind)) in columns[0].iter().enumerate() {
            let wanted = folded(name);
            let other = unpaired.iter().position(|it| it.1 == wanted).map(|found| unpaired.remove(found).0);
            if among(&options.ignored, at, 0) {
                continue;
            }
            let Some(other) = other else {
                layout.lone[0].push(bare(name).into());
                continue;
            };
            let (is_key, kinds) = (among(&options.keys, at, 0), [*kind, columns[1][other].1]);
            let is_numeric = match &options.numeric {
                Some(numeric) => among(numeric, at, 0),
                None => options.tolerance.is_some() && !is_key,
            };
            let is_typed =
                !kinds.contains(&Kind::Text) && kinds.iter().any(|it| matches!(it, Kind::Integer | Kind::Number));
            layout.rules.push(if among(&options.dates, at, 0) || kinds.contains(&Kind::Date) {
                Rule::Date
            } else if is_numeric
                && !is_key
                && (options.numeric.is_none() || tolerance.absolute + tolerance.relative > 0.0)
            {
                Rule::Tolerant
            } else if is_numeric || is_typed {
                Rule::Number
            } else {
                Rule::Text
            });
            layout.keys.extend(is_key.then_some(layout.names.len()));
            layout.names.push(bare(name).into());
            layout.positions[0].push(at);
            layout.positions[1].push(other);
        }
        let extra = unpaired.iter().filter(|it| !among(&options.ignored, it.0, 1));
        layout.lone[1] = extra.map(|it| bare(&columns[1][it.0].0).into()).collect();
        layout.dimensions = layout.rules.iter().filter(|rule| **rule == Rule::Tolerant).count();

        let is_compared = |wanted: &str| layout.positions[0].iter().any(|&at| is(wanted, at, 0));
        let exists = |wanted: &str| (0..2).any(|side| (0..columns[side].len()).any(|at| is(wanted, at, side)));
        let is_found = |name: &String| if options.keys.contains(name) { is_compared(name) } else { exists(name) };
        layout.unknown = options.named().filter(|name| width > 0 && !is_found(name)).cloned().collect();
        if options.keys.iter().any(|key| layout.unknown.contains(key)) {
            layout.keys.clear();
        }
        if layout.names.is_empty() && width > 0 {
            let message = format!("{} and {} have no column left to compare", sides[0].name, sides[1].name);
            let remedy = "see --ignore, --delimiter and --skip-rows, or compare by position with --no-header";
            return Err(Diagnostic::new("unknown-column", message).remedy(remedy));
        }
        Ok(layout)
    }

    /// The side's fields are the row's cells, as they are written.
    pub fn is_plain(&self, side: usize) -> bool {
        !self.trim
            && self.positions[side].iter().copied().eq(0..self.widths[side])
            && self.rules.iter().all(|rule| matches!(rule, Rule::Text | Rule::Tolerant))
    }

    #[inline]
    pub fn write(&self, column: usize, cell: &[u8], row: &mut Vec<u8>) {
        if self.keeps_empty || cell != [EMPTY_STRING] {
            self.rules[column].write(if self.trim { cell.trim_ascii() } else { cell }, row);
        }
        row.push(END);
    }

    pub fn is_tolerant(&self, column: usize) -> bool {
        self.rules.get(column) == Some(&Rule::Tolerant)
    }

    /// The columns in which two rows differ, with their cells.
    pub fn differences<'r>(&self, rows: [Row<'r>; 2]) -> impl Iterator<Item = (usize, (&'r [u8], &'r [u8]))> {
        let cells = rows[0].cells().zip(rows[1].cells()).enumerate();
        cells.filter(|&(column, (a, b))| a != b && !(self.is_tolerant(column) && self.tolerance.accepts(a, b)))
    }

    /// The row's value in each tolerant column, which is zero where it has no number.
    pub fn numbers(&self, row: Row<'_>) -> impl Iterator<Item = f64> {
        let tolerant = row.cells().enumerate().filter(|(column, _)| self.is_tolerant(*column));
        tolerant.map(|(_, cell)| as_number(cell).unwrap_or(0.0))
    }
}
