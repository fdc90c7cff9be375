//! Rows on their way through one transformation, which takes as few layers of SELECT as its formulas allow.

use super::{Body, Column, Join, OWN, Program, Select, StepId, reads};
use crate::translate::scalar::{Form, Size, Sql};
use crate::value::Type;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    /// A column.
    pub sql: Sql,
    pub descending: bool,
    /// NULL is below every value.
    pub null_is_low: bool,
}

impl Key {
    pub fn of(sql: Sql) -> Self {
        Self { sql, descending: false, null_is_low: false }
    }

    pub fn reversed(&self) -> Self {
        Self { descending: !self.descending, ..self.clone() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub step: StepId,
    /// Tells its rows apart, and orders them as PowerCenter does.
    pub order: Vec<Key>,
    /// The engine's pass that sends its rows on their way, once that has a number, and how many of the keys it gives.
    pub origin: (Option<usize>, usize),
    /// Something has put its rows in an order that their source did not have.
    pub is_sorted: bool,
    /// A join or a window may have taken them out of order.
    pub is_shuffled: bool,
    /// 0 to 3, if an Update Strategy decides it, with the values that it can have.
    pub row_type: Option<(Sql, Vec<i64>)>,
    pub transaction: Option<Sql>,
    name: String,
    /// The steps that can still be added to.
    layers: Vec<StepId>,
    /// How many of those can take no more filters, and no more windows.
    filtered: usize,
    windowed: usize,
}

impl Flow {
    pub fn new(step: StepId, name: &str, order: Vec<Key>) -> Self {
        Self { step, origin: (None, order.len()), order, name: name.into(), ..Self::default() }
    }

    /// Leaves the steps so far as they are, and gives those that follow this name.
    pub fn begin(&mut self, name: &str) {
        self.name = name.into();
        self.close();
    }

    pub fn close(&mut self) {
        (self.layers, self.filtered, self.windowed) = (Vec::new(), 0, 0);
    }

    pub fn reorder(&mut self, order: Vec<Key>) {
        (self.origin, self.is_sorted, self.is_shuffled) = ((None, order.len()), true, true);
        self.order = order;
    }
}

impl Program {
    pub(super) fn layer(&mut self, flow: &mut Flow, select: Select) -> StepId {
        flow.step = self.add(&flow.name, Body::Select(Select { input: flow.step, ..select }));
        flow.layers.push(flow.step);
        flow.step
    }

    /// The first layer from `lowest` on that sees all that `text` reads.
    fn place(&mut self, flow: &mut Flow, text: &str, lowest: usize) -> usize {
        let above = |column: Column| {
            flow.layers.iter().position(|&step| step == self.columns[column.0].step).map_or(0, |at| at + 1)
        };
        let place = reads(text, OWN).map(above).fold(lowest, usize::max);
        while flow.layers.len() <= place {
            self.layer(flow, Select::default());
        }
        place
    }

    /// A top layer that has no columns of its own yet, and sees all that `text` reads.
    pub(super) fn last_layer(&mut self, flow: &mut Flow, text: &str) -> StepId {
        let is_free = |select: &mut Select| select.defines.is_empty() && select.join.is_none();
        let is_free = flow.layers.len() > flow.filtered && is_free(self.select(flow.step));
        let place = self.place(flow, text, flow.layers.len() - usize::from(is_free));
        flow.layers[place]
    }

    /// Adds a column to `step`, whose input must have all that it reads.
    pub fn define_in(&mut self, step: StepId, name: &str, value: &Sql) -> Sql {
        let value = if value.is_test && !value.is_loose { value.clone() } else { self.platform.typed(value) };
        let (column, sql) = self.column(name, &value, step);
        self.select(step).defines.push((column, value.text));
        sql
    }

    /// `value` as a column.
    pub fn define(&mut self, flow: &mut Flow, name: &str, value: &Sql) -> Sql {
        if Column::of(value).is_some() {
            return value.clone();
        }
        let place = self.place(flow, &value.text, 0);
        self.define_in(flow.layers[place], name, value)
    }

    /// A column over the rows that the filters so far leave.
    pub fn define_over(&mut self, flow: &mut Flow, name: &str, value: &Sql) -> Sql {
        let place = self.place(flow, &value.text, flow.windowed);
        (flow.filtered, flow.is_shuffled) = (flow.filtered.max(place + 1), true);
        self.define_in(flow.layers[place], name, value)
    }

    pub fn filter(&mut self, flow: &mut Flow, condition: &Sql) {
        let condition = condition.test().within(Form::Operation);
        if condition != "true" {
            let place = self.place(flow, &condition, flow.filtered);
            flow.windowed = flow.windowed.max(place);
            let filters = &mut self.select(flow.layers[place]).filters;
            filters.extend((!filters.contains(&condition)).then_some(condition));
        }
    }

    /// A flow of its own from the rows as they are now.
    pub fn branch(&self, flow: &mut Flow, name: &str) -> Flow {
        flow.filtered = flow.layers.len();
        let mut branch = flow.clone();
        branch.begin(name);
        branch
    }

    /// Gives the step in which to define what is taken from the other side.
    pub fn join(&mut self, flow: &mut Flow, join: Join) -> StepId {
        let keeps_rows = join.is_optional;
        let step = self.layer(flow, Select { join: Some(join), ..Select::default() });
        flow.is_shuffled = true;
        if keeps_rows {
            flow.filtered = flow.filtered.max(flow.layers.len())
        } else {
            flow.close()
        }
        step
    }

    /// Gives the step in which to define the aggregates. With no `keys`, no rows give one.
    pub fn group(&mut self, flow: &mut Flow, keys: Option<&[Sql]>) -> StepId {
        let group = Some(keys.into_iter().flatten().filter_map(Column::of).collect());
        let step = self.layer(flow, Select { group, is_total: keys.is_none(), ..Select::default() });
        flow.close();
        step
    }

    /// Each input's rows in turn, with its values for the columns of these names.
    pub fn union(&mut self, name: &str, names: &[String], inputs: &[(StepId, Vec<Sql>)]) -> (StepId, Vec<Sql>) {
        let column = |(at, name): (usize, &String)| {
            let values = || inputs.iter().map(|(_, values)| &values[at]);
            let ty = values().map(|it| it.ty).find(|&ty| ty != Type::Null).unwrap_or(Type::Null);
            let size = values().map(|it| it.size).fold(Size::whole(0), Size::max);
            self.column(
                name,
                &Sql { never_null: values().all(|it| it.never_null), ..Sql::atom("", ty).sized(size) },
                self.steps.len(),
            )
        };
        let (columns, values): (Vec<_>, Vec<Sql>) = names.iter().enumerate().map(column).unzip();
        let typed = |(value, like): (&Sql, &Sql)| self.platform.typed(&Sql { ty: like.ty, ..value.clone() }).text;
        let inputs = inputs.iter().map(|(step, own)| (*step, own.iter().zip(&values).map(typed).collect())).collect();
        (self.add(name, Body::Union(columns, inputs)), values)
    }

    pub fn order_by(&self, keys: &[Key]) -> String {
        let spell = |key: &Key| {
            let nulls = if key.null_is_low == key.descending { " nulls last" } else { " nulls first" };
            let direction = if key.descending { " desc" } else { "" };
            format!(
                "{}{direction}{}",
                self.platform.collated(&key.sql).text,
                if key.sql.never_null { "" } else { nulls }
            )
        };
        // Spark wants an order even where there is one row.
        if keys.is_empty() {
            "order by 1 + 0".into()
        } else {
            format!("order by {}", keys.iter().map(spell).collect::<Vec<_>>().join(", "))
        }
    }

    /// `OVER`. With `frame` it is the rows up to this one, from that far back.
    pub fn over(&self, partition: &[Sql], keys: Option<&[Key]>, frame: Option<&str>) -> String {
        let columns: Vec<_> = partition.iter().map(|it| it.text.as_str()).collect();
        let parts = [
            (!columns.is_empty()).then(|| format!("partition by {}", columns.join(", "))),
            keys.map(|keys| self.order_by(keys)),
            frame.map(|back| format!("rows {back} preceding")),
        ];
        format!("over ({})", parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }

    /// Numbers the rows of each partition from 1.
    pub fn number(&mut self, flow: &mut Flow, name: &str, partition: &[Sql], keys: &[Key]) -> Sql {
        let text = format!("row_number() {}", self.over(partition, Some(keys), None));
        self.define_over(flow, name, &Sql { never_null: true, ..Sql::atom(text, Type::Bigint).sized(Size::whole(18)) })
    }

    /// The latest of a column's values that is not NULL, up to each row.
    pub fn latest(&mut self, flow: &mut Flow, name: &str, value: &Sql) -> Sql {
        let text = format!("count({}) {}", value.text, self.over(&[], Some(&flow.order), Some("unbounded")));
        let run = self.define_over(flow, &format!("{name}_run"), &Sql::atom(text, Type::Bigint));
        let text = format!("max({}) {}", value.text, self.over(&[run], None, None));
        self.define_over(flow, name, &Sql::atom(text, value.ty).sized(value.size))
    }
}
