//! One session: its parameters, its plan, what comes before and after it, and what it leaves.

use std::sync::Mutex;
use std::time::Instant;

use super::email::Letter;
use super::parameters::Parent;
use super::run::Run;
use super::variables::{Snapshot, Variables};
use super::{SessionRun, log};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::{self, Environment, Role};
use crate::plan::{self, Hook, Plan, SessionCall, VariableAggregation};
use crate::repository::{Moment, Step};
use crate::settings::{Parameters, secrets};
use crate::state::{SessionRecord, Status, TaskRecord};

impl Run {
    pub fn session(&self, call: &SessionCall<'_>, parent: &Parent<'_>, variables: &Mutex<Variables<'_>>) -> TaskRecord {
        let (timer, started) = (Instant::now(), self.settings().clock());
        let handed_down = self.handed_down(call, &variables.lock().unwrap());
        let plan = handed_down.and_then(|given| self.bind(call, parent, &self.session_layers(call, parent, given)?));
        let mut run = SessionRun { name: call.name.clone(), ..SessionRun::default() };
        let mut parameters = plan.as_ref().map(|plan| plan.parameters.clone()).unwrap_or_default();
        match &plan {
            Ok(plan) => self.load(call, plan, parent, &mut run, &mut parameters),
            Err(problem) => run.report.failure = Some(problem.clone()),
        }
        let moment = if run.report.failure.is_none() { Moment::Success } else { Moment::Failure };
        let hooks = || call.hooks.iter().filter(move |hook| hook.moment == moment);
        if let Err(problem) = hooks().try_for_each(|hook| hand_back(hook, &parameters, &mut variables.lock().unwrap()))
        {
            run.report.failure.get_or_insert(problem);
        }
        run.elapsed = timer.elapsed();
        run.status =
            run.report.failure.as_ref().map_or(Status::Succeeded, |_| parent.stop.raised().unwrap_or(Status::Failed));

        let name =
            plan.as_ref().map_or_else(|_| format!("{}.log", call.name), |plan| plan.options.log_file_name.clone());
        let log = log::write(self, parent.workflow, &name, &run, started)
            .map_err(|problem| run.report.warnings.push(problem.message));
        let of = |role| {
            run.report
                .counts
                .iter()
                .filter(move |it| it.role == role)
                .map(|it| (it.instance.clone(), it.rows, it.rejected))
        };
        let session = SessionRecord {
            mapping: plan.map(|plan| plan.mapping).unwrap_or_default(),
            log: log.ok(),
            sources: of(Role::Source).collect(),
            targets: of(Role::Target).collect(),
            committed: run.report.counts.iter().filter(|it| it.committed).map(|it| it.rows).sum(),
            row_errors: run.report.row_errors,
            first_error: run.report.first_error.as_deref().map(secrets::mask),
        };
        let record = TaskRecord {
            kind: "Session".into(),
            status: run.status,
            started: Some(started),
            ended: Some(self.settings().clock()),
            error: run.report.failure.as_ref().map(|problem| secrets::mask(&problem.message)),
            condition: None,
            session: Some(session),
        };
        if let Some(error) = &record.error {
            self.log.line(self, &format!("ERROR {}: {error}", call.name));
            self.error.lock().unwrap().get_or_insert_with(|| format!("{}: {error}", call.name));
        }
        for hook in hooks() {
            let Step::Email { recipients, subject, text } = &hook.step else { continue };
            let sent =
                self.email(Letter { recipients, subject, text }, &parameters, &self.email_codes(&call.name, &record));
            run.report.warnings.extend(sent.err().map(|problem| problem.message));
        }
        self.runner.note_session(run);
        record
    }

    /// Runs the pre-session command, the plan, and the post-session command for its outcome.
    /// `parameters` ends with the variables' final values and the row counts.
    fn load(
        &self,
        call: &SessionCall<'_>,
        plan: &Plan,
        parent: &Parent<'_>,
        run: &mut SessionRun,
        parameters: &mut Parameters,
    ) {
        let owner = self.owner(parent, &parent.path(&call.name));
        let mut warnings = Vec::new();
        let mut commands = |moment, parameters: &Parameters| {
            let hook =
                call.hooks.iter().find(|hook| hook.moment == moment && matches!(hook.step, Step::Command { .. }))?;
            let Step::Command { commands, fail_if_any_fails } = &hook.step else { return None };
            let stops = moment == Moment::Before && call.stop_if_pre_session_command_fails;
            let ran = self.commands(commands, *fail_if_any_fails || stops, parameters.clone(), &parent.stop);
            run.commands.extend(ran.lines);
            let passes = |problem: &Diagnostic| moment == Moment::Before && !stops && problem.code == "command-failed";
            let (ignored, failure): (Vec<_>, Vec<_>) = ran.failure.into_iter().partition(passes);
            warnings.extend(ran.ignored.into_iter().chain(ignored).map(|problem| problem.message));
            failure.into_iter().next().map(|problem| problem.at(&hook.place))
        };
        let environment =
            Environment { stop: parent.stop.clone(), owner: owner.clone(), ..self.runner.environment.clone() };
        let mut report = match plan.problems.first().cloned().or_else(|| commands(Moment::Before, parameters)) {
            None => self.noting_rows(call, plan, &parent.path(&call.name), || engine::run(plan, &environment)),
            failure => engine::Report { failure, ..engine::Report::default() },
        };
        let finals = final_values(plan, &mut report);
        for (name, value, from_row) in &finals {
            value.iter().for_each(|value| parameters.set_marked(name, value, *from_row));
        }
        for count in &report.counts {
            for (name, rows) in
                [("numAffectedRows", count.rows), ("numAppliedRows", count.rows), ("numRejectedRows", count.rejected)]
            {
                parameters.set(&format!("$PM{}@{name}", count.instance), rows.to_string());
            }
        }
        let after = commands(if report.failure.is_none() { Moment::Success } else { Moment::Failure }, parameters);
        match report.failure {
            Some(_) => warnings.extend(after.map(|problem| problem.message)),
            None => {
                report.failure =
                    after.or_else(|| self.store().save(&owner, &finals, std::mem::take(&mut report.aggregations)).err())
            }
        }
        report.aggregations = Vec::new();
        report.warnings.append(&mut warnings);
        run.report = report;
    }
}

/// Each variable's final value, compared with its start value under its aggregation.
fn final_values(plan: &Plan, report: &mut engine::Report) -> Snapshot {
    let mut finals = Vec::new();
    for (variable, last) in plan.variables.iter().zip(&report.variables) {
        let (name, order) = (&variable.name, last.get().compare(&variable.start.get()));
        let outranked = match variable.aggregation {
            VariableAggregation::Max => order.is_some_and(|order| order.is_lt()),
            VariableAggregation::Min => order.is_some_and(|order| order.is_gt()),
            VariableAggregation::Count => false,
        };
        let value = if outranked { &variable.start } else { last };
        if outranked && report.failure.is_none() {
            let aggregation = variable.aggregation;
            report
                .warnings
                .push(format!("{name} keeps its start value, which outranks the value last set under {aggregation:?}"));
        }
        finals.push((
            name.clone(),
            Some(plan::as_text(value.get())),
            *value != variable.start || plan.parameters.is_from_row(name),
        ));
    }
    finals
}

/// A post-session assignment.
fn hand_back(hook: &Hook, parameters: &Parameters, variables: &mut Variables<'_>) -> Result<()> {
    let Step::Assignment(assignments) = &hook.step else { return Ok(()) };
    // A session that runs alone has no parent to take them.
    for assignment in assignments.iter().filter(|_| variables.has_tasks()).collect::<Vec<_>>() {
        let name = assignment.value.trim();
        if let Some(value) = parameters.get(name) {
            variables
                .assign_text(&assignment.variable, Some(value), parameters.is_from_row(name))
                .map_err(|it| it.at(&hook.place))?;
        }
    }
    Ok(())
}
