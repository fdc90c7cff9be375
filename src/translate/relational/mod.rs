//! Relational steps over columns that have numbers. Names are given last, to what pruning leaves.

mod flow;
mod print;
mod prune;

pub use flow::{Flow, Key};
pub use print::{Printed, Text, select_list};

use super::Platform;
use super::scalar::Sql;

pub type StepId = usize;

/// Opens the number of a column of a step's input, or of the step that it joins.
const OWN: char = '\u{1}';
const JOINED: char = '\u{3}';
const CLOSE: char = '\u{2}';

/// A column is defined once, and passes through each later step that is asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Column(usize);

impl Column {
    /// The column that `sql` is, if it is no more than one.
    pub fn of(sql: &Sql) -> Option<Self> {
        sql.text.strip_prefix(OWN)?.strip_suffix(CLOSE)?.parse().ok().map(Self)
    }
}

/// The columns that `text` reads from one side.
fn reads(text: &str, side: char) -> impl Iterator<Item = Column> {
    text.split(side).skip(1).filter_map(|rest| rest.split(CLOSE).next()?.parse().ok().map(Column))
}

pub fn columns_in(text: &str) -> impl Iterator<Item = Column> {
    reads(text, OWN)
}

/// `sql`, as read from the joined step.
pub fn joined(sql: &Sql) -> Sql {
    Sql { text: sql.text.replace(OWN, &JOINED.to_string()), never_null: false, ..sql.clone() }
}

struct Definition {
    /// What it would like to be called.
    name: String,
    /// The name is a target's, and must not change.
    is_exact: bool,
    step: StepId,
}

pub struct Step {
    pub name: String,
    pub remark: Option<String>,
    pub body: Body,
}

pub enum Body {
    /// The number of one of its pipeline's inputs, and that input's columns.
    Read(usize, Vec<Column>),
    Select(Select),
    /// The columns, and for each input their values.
    Union(Vec<Column>, Vec<(StepId, Vec<String>)>),
    Recurrence(Recurrence),
}

#[derive(Default)]
pub struct Select {
    pub input: StepId,
    pub join: Option<Join>,
    pub defines: Vec<(Column, String)>,
    pub filters: Vec<String>,
    pub group: Option<Vec<Column>>,
    /// It gives a row for no rows, and not only one for each group.
    pub is_total: bool,
}

pub struct Join {
    pub kind: &'static str,
    /// A step, or else this many rows that each hold their number.
    pub step: Result<StepId, usize>,
    pub on: String,
    /// Each row gives one, so the join can go if nothing is taken from it.
    pub is_optional: bool,
}

/// Values that each row makes of the previous row's.
pub struct Recurrence {
    pub input: StepId,
    /// Numbers the rows from 1.
    pub position: Column,
    pub ports: Vec<Recurring>,
    /// True where one of them fails, which leaves those after it as they were.
    pub failed: Column,
    /// The columns of `input` that they read.
    pub reads: Vec<Column>,
}

pub struct Recurring {
    pub column: Column,
    /// Stands in formulas for its value on the previous row.
    pub previous: Column,
    pub type_name: String,
    /// Python for Spark, which leaves `fails` to its exceptions, and else SQL.
    pub initial: String,
    pub formula: String,
    pub fails: Option<String>,
}

pub struct Program {
    pub platform: Platform,
    columns: Vec<Definition>,
    pub steps: Vec<Step>,
}

impl Program {
    pub fn new(platform: Platform) -> Self {
        Self { platform, columns: Vec::new(), steps: Vec::new() }
    }

    /// A new column of `step`, with the type and the size of `like`.
    pub fn column(&mut self, name: &str, like: &Sql, step: StepId) -> (Column, Sql) {
        self.columns.push(Definition { name: name.into(), is_exact: false, step });
        let text = format!("{OWN}{}{CLOSE}", self.columns.len() - 1);
        let sql =
            Sql { size: like.size, is_test: like.is_test, never_null: like.never_null, ..Sql::atom(text, like.ty) };
        (Column(self.columns.len() - 1), sql)
    }

    pub fn add(&mut self, name: &str, body: Body) -> StepId {
        self.steps.push(Step { name: name.into(), remark: None, body });
        self.steps.len() - 1
    }

    /// A step that has just these columns, under these names.
    pub fn output(&mut self, flow: &mut Flow, values: &[(String, Sql)]) -> StepId {
        let texts: String = values.iter().map(|(_, value)| value.text.as_str()).collect();
        let step = self.last_layer(flow, &texts);
        for (name, value) in values {
            let (column, _) = self.column(name, value, step);
            self.columns[column.0].is_exact = true;
            let text = self.platform.typed(value).text;
            self.select(step).defines.push((column, text));
        }
        flow.close();
        step
    }

    fn select(&mut self, step: StepId) -> &mut Select {
        let Body::Select(select) = &mut self.steps[step].body else { unreachable!("a layer is a Select") };
        select
    }
}
