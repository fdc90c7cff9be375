//! What a pipeline tells its session: that it must fail, its variables' last values, and its row counts.

use super::Lowering;
use crate::diagnostic::Result;
use crate::expr::VariableUpdate;
use crate::plan::VariableAggregation;
use crate::translate::refuse;
use crate::translate::relational::{Flow, Key, StepId};
use crate::translate::scalar::{Size, Sql};
use crate::value::Type;

impl Lowering<'_, '_> {
    /// `flow` has one row. A NULL value says nothing.
    pub(super) fn report(&mut self, flow: &Flow, kind: &str, name: &str, value: Sql) {
        self.results.push((flow.step, vec![self.platform.string(kind), self.platform.string(name), value]));
    }

    /// An aggregate over all the rows so far, and the flow of its one row.
    pub(super) fn total(&mut self, flow: &mut Flow, name: &str, aggregate: &Sql) -> (Flow, Sql) {
        let mut branch = self.program.branch(flow, &format!("{} {name}", self.instance));
        let step = self.program.group(&mut branch, None);
        (branch, self.program.define_in(step, name, aggregate))
    }

    pub(super) fn count(&mut self, flow: &mut Flow, name: &str) {
        if self.session.is_counted {
            let (branch, rows) = self.total(flow, "rows", &Sql::atom("count(*)", Type::Bigint));
            self.report(&branch, "count", name, self.platform.sql(Type::String, "cast(#1 as text)", &[&rows]));
        }
    }

    /// Fails the session if `message` is not NULL on some row.
    pub(super) fn abort(&mut self, flow: &mut Flow, message: &Sql) {
        let (branch, message) = self.total(flow, "abort", &self.platform.sql(Type::String, "min(!1)", &[message]));
        self.report(&branch, "abort", &self.instance.clone(), message);
    }

    pub(super) fn abort_where(&mut self, flow: &mut Flow, condition: &Sql, message: &str) {
        self.abort(
            flow,
            &Sql::case(None, &[(condition.test(), self.platform.string(message))], &Sql::null(Type::String)),
        );
    }

    /// Gives the variable's value after each row. `given` is NULL on the rows that leave it be.
    pub(super) fn set_variable(
        &mut self,
        flow: &mut Flow,
        (index, update): (usize, VariableUpdate),
        given: &Sql,
        site: usize,
    ) -> Result<Sql> {
        let (variable, platform) = (&self.plan.variables[index], self.platform);
        let (name, ty) = (variable.name.to_uppercase(), variable.ty.holds(self.plan.language.high_precision));
        let (start, stem) = (self.job.scalars.parameter(&name, ty)?, crate::translate::names::word(&name));
        let is_new = self.reported.insert((self.instance.clone(), site));
        let other = if is_new { self.session.setters.insert(index, self.instance.clone()) } else { None };
        if other.is_some_and(|other| other == self.instance || update != VariableUpdate::Set) {
            return refuse(format!("a second function that sets {}", variable.name));
        }
        let given = self.program.define(flow, &format!("{stem}_given"), &given.value());
        let over = self.program.over(&[], Some(&flow.order), Some("unbounded"));
        let count = format!("#2 + coalesce(cast(#1 as {}), 0)", platform.type_name(ty, Size::default()));
        // What is made of the rows, and of that and the start value.
        let (aggregate, outcome) = match update {
            VariableUpdate::Set => ("max(#1)", "coalesce(#1, #2)"),
            VariableUpdate::Max => ("max(^1)", "greatest(^1, #2)"),
            VariableUpdate::Min => ("min(^1)", "least(^1, #2)"),
            VariableUpdate::Count => ("sum(#1)", count.as_str()),
        };
        if is_new {
            let mut rows = self.program.branch(flow, &format!("{} {stem}", self.instance));
            self.program.filter(&mut rows, &platform.test("#1 is not null", &[&given]));
            if update == VariableUpdate::Set {
                let backwards: Vec<Key> = flow.order.iter().map(Key::reversed).collect();
                let place = self.program.number(&mut rows, "from_end", &[], &backwards);
                self.program.filter(&mut rows, &platform.test("#1 = 1", &[&place]));
            }
            let step = self.program.group(&mut rows, Some(&[]));
            let total = self.program.define_in(step, &stem, &platform.sql(ty, aggregate, &[&given]));
            let last = platform.sql(ty, outcome, &[&total, &start]);
            let last = match variable.aggregation {
                VariableAggregation::Max => platform.sql(ty, "greatest(^1, #2)", &[&last, &start]),
                VariableAggregation::Min => platform.sql(ty, "least(^1, #2)", &[&last, &start]),
                VariableAggregation::Count => last,
            };
            let text = self.job.scalars.as_parameter(&last)?;
            self.report(&rows, "variable", &name, text);
        }
        let so_far = match update {
            VariableUpdate::Set => self.program.latest(flow, &format!("{stem}_latest"), &given),
            _ => self.program.define_over(
                flow,
                &format!("{stem}_so_far"),
                &platform.sql(ty, &format!("{aggregate} {over}"), &[&given]),
            ),
        };
        Ok(self.program.define(flow, &stem, &platform.sql(ty, outcome, &[&so_far, &start])))
    }

    pub(super) fn results(&mut self) -> Option<StepId> {
        let results = Some(std::mem::take(&mut self.results)).filter(|results| !results.is_empty())?;
        let inputs: Vec<_> = results
            .into_iter()
            .zip(1..)
            .map(|((step, values), place)| (step, [values, vec![Sql::integer(place)]].concat()))
            .collect();
        let names = ["kind", "name", "value", "place"].map(String::from);
        let (step, columns) = self.program.union("results", &names, &inputs);
        let mut flow = Flow::new(step, "results", Vec::new());
        self.program.filter(&mut flow, &self.platform.test("#1 is not null", &[&columns[2]]));
        Some(self.program.output(&mut flow, &names.into_iter().zip(columns).collect::<Vec<_>>()))
    }
}
