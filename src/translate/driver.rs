//! A workflow as the Python that `runtime/workflow.py` runs, for either platform.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use petgraph::visit::EdgeRef;

use super::code::{self, Code, call, dictionary, flag, list, string};
use super::lower::{Location, Session};
use super::places::Line;
use super::{Translator, names, python, refuse};
use crate::connect::command::Use;
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{self, Expr, Language, Op};
use crate::plan::{self, Job, SessionCall, TaskGraph, TaskKind, TaskNode};
use crate::repository::{Assignment, Control, Moment, Step, Timer};
use crate::settings::{Parameters, Purpose, secrets};
use crate::value::Type;
use crate::workflow::{SurveyedScope, is_empty_condition};

pub struct Driver {
    pub name: String,
    /// The names that it needs from the runtime, and the statement that sets `WORKFLOW`.
    imports: BTreeSet<&'static str>,
    code: String,
    /// It does no more than run its sessions in order until one fails.
    pub is_plain: bool,
    pub refusals: Vec<Diagnostic>,
}

struct Writer<'w> {
    job: &'w Translator<'w>,
    sessions: &'w [Session],
    driver: Driver,
}

/// The sessions, in upper case, whose row counts the job reads.
pub fn counted(job: &Job<'_>) -> HashSet<String> {
    fn texts(graph: &TaskGraph<'_>) -> String {
        let of_task = |task: &TaskNode<'_>| match &task.kind {
            TaskKind::Worklet(inner, assignments) => texts(inner) + &format!("{assignments:?}"),
            TaskKind::Step(step) => format!("{step:?}"),
            _ => String::new(),
        };
        graph
            .graph
            .edge_weights()
            .map(|link| link.condition.clone() + " ")
            .chain(graph.graph.node_weights().map(of_task))
            .collect()
    }
    let text = if let Job::Workflow(workflow) = job { texts(workflow).to_uppercase() } else { String::new() };
    let mentions = text.split('$').filter_map(|rest| rest.split_once('.'));
    mentions
        .filter(|(_, rest)| rest.starts_with("SRCSUCCESSROWS") || rest.starts_with("TGTSUCCESSROWS"))
        .map(|it| it.0.into())
        .collect()
}

impl Driver {
    pub fn of(job: &Translator<'_>, definition: &Job<'_>, sessions: &[Session], refusals: Vec<Diagnostic>) -> Self {
        let name = match definition {
            Job::Workflow(workflow) => workflow.name.clone(),
            Job::Session(call) => call.name.clone(),
        };
        let driver = Self { name, imports: ["Workflow"].into(), code: String::new(), is_plain: true, refusals };
        let mut writer = Writer { job, sessions, driver };
        let code = match definition {
            Job::Workflow(workflow) => writer.workflow(workflow, &[]),
            Job::Session(alone) => {
                let task = writer
                    .session(alone, &[], None)
                    .map(|(class, arguments)| writer.class(class, [string(&alone.name)].into_iter().chain(arguments)));
                let task = task.map_err(|refusal| writer.driver.refusals.push(refusal)).ok();
                call("Workflow", [string(&alone.name), "{}".into(), list(task), "[]".into()])
            }
        };
        Self { code: code.after("WORKFLOW = ").lines(0), ..writer.driver }
    }

    /// The text of `main.py`. `imports` and `definitions` are the platform's, and `start` is the call that runs the job.
    pub fn main(&self, imports: &[String], definitions: &str, start: Code) -> String {
        let mut imports = imports.to_vec();
        imports.extend(
            (self.code.contains("pc.") || definitions.contains("pc."))
                .then(|| "from powercenter import functions as pc".into()),
        );
        imports.push(code::import("powercenter.workflow", self.imports.iter().copied()));
        imports.sort();
        let refusals = code::strings(self.refusals.iter().map(|it| it.message.as_str()));
        let unfinished = if self.refusals.is_empty() {
            String::new()
        } else {
            call("raise NotImplementedError", [refusals]).lines(1)
        };
        format!(
            "\"\"\"Runs {}. Try --help.\"\"\"\n\nimport sys\nfrom collections.abc import Sequence\nfrom pathlib import Path\n\n{}\n\n{definitions}{}\n\n\
             def main(arguments: Sequence[str] | None = None) -> int:\n{unfinished}{}\n\nif __name__ == \"__main__\":\n    sys.exit(main())\n",
            names::remark(&self.name),
            imports.join("\n"),
            self.code,
            start.after("return ").lines(1),
        )
    }
}

type Built = (&'static str, Vec<Code>);

impl Writer<'_> {
    fn class(&mut self, name: &'static str, arguments: impl IntoIterator<Item = Code>) -> Code {
        self.driver.imports.insert(name);
        self.driver.is_plain &= ["Task", "Session", "Link", "Variable"].contains(&name);
        call(name, arguments)
    }

    fn scope(&self, worklets: &[String]) -> &SurveyedScope {
        self.job.survey.scopes.iter().find(|it| it.worklets == worklets).expect("surveyed")
    }

    fn workflow(&mut self, graph: &TaskGraph<'_>, worklets: &[String]) -> Code {
        self.driver.refusals.extend(graph.problems.iter().filter(|_| worklets.is_empty()).cloned());
        let (scope, mut variables) = (self.scope(worklets), Vec::new());
        let (owner, values, parameters) =
            (scope.owner.clone(), scope.variables.snapshot(true), scope.variables.parameters.clone());
        for (declared, (name, value, _)) in graph.variables.iter().zip(values) {
            let kind = match declared.ty.holds(false) {
                Type::Date => "date",
                Type::Double => "double",
                ty if ty.is_integer() => "integer",
                _ => "string",
            };
            let value = value
                .filter(|value| !secrets::is_secret_name(&name) && secrets::mask(value) == *value)
                .map_or("None".into(), |it| string(&it));
            let saved = declared.persistent.then(|| string(&format!("{owner}/{name}")).after("saved="));
            variables
                .push((name.to_uppercase(), self.class("Variable", [string(kind), value].into_iter().chain(saved))));
        }
        let mut order: Vec<_> = graph.graph.node_indices().filter(|&index| graph.graph[index].reachable).collect();
        order.sort_by_key(|&index| Some(index) != graph.start);
        let (mut tasks, mut links) = (Vec::new(), Vec::new());
        for task in order.into_iter().map(|index| &graph.graph[index]) {
            let (class, own) = self.task(task, worklets).unwrap_or_else(|problem| {
                self.driver.refusals.push(
                    Diagnostic { message: format!("{}: {}", task.name, problem.message), ..problem }.at(&task.place),
                );
                ("Task", Vec::new())
            });
            let flags = [
                (!task.enabled).then(|| "enabled=False".into()),
                (!task.needs_all_links).then(|| "needs_all_links=False".into()),
                flag("fails_parent", task.fail_parent_if_fails),
                flag("must_run", task.fail_parent_if_not_run),
            ];
            tasks.push(
                self.class(class, [string(&task.name)].into_iter().chain(own).chain(flags.into_iter().flatten())),
            );
        }
        for link in graph.graph.edge_references().filter(|link| graph.graph[link.source()].reachable) {
            let ([from, to], text) =
                ([link.source(), link.target()].map(|it| &graph.graph[it].name), &link.weight().condition);
            let condition = (!is_empty_condition(text))
                .then(|| self.formula(text, worklets, None))
                .transpose()
                .unwrap_or_else(|problem| {
                    self.driver.refusals.push(
                        Diagnostic { message: format!("the link from {from} to {to}: {}", problem.message), ..problem }
                            .at(&link.weight().place),
                    );
                    None
                });
            let succeeded = format!(
                "lambda v: pc.equal(v[{}], pc.SUCCEEDED)",
                names::quoted(&format!("${}.STATUS", from.to_uppercase()))
            );
            self.driver.is_plain &= condition.as_ref().is_none_or(|it| it.flat() == succeeded);
            links.push(self.class("Link", [string(from), string(to)].into_iter().chain(condition)));
        }
        let spelled = list(tasks.clone()).flat().to_uppercase();
        let is_used = |(name, value): &(String, String)| {
            spelled.contains(name)
                && !secrets::is_secret_name(name)
                && secrets::mask(value) == *value
                && name != "$PMWORKFLOWRUNID"
        };
        let parameters: BTreeMap<_, _> =
            parameters.iter().map(|(name, value)| (name.to_uppercase(), value.to_owned())).filter(is_used).collect();
        call(
            "Workflow",
            [string(&graph.name), dictionary(variables), list(tasks), list(links)]
                .into_iter()
                .chain(code::texts(&parameters).named("parameters")),
        )
    }

    /// `into` is the type of the variable that takes the result.
    fn formula(&self, text: &str, worklets: &[String], into: Option<crate::value::PortType>) -> Result<Code> {
        let (mut expr, read) = self.scope(worklets).variables.compile_named(text)?;
        if let Some(ty) = into
            && let Some(conversion) = expr::convert(expr.ty, ty, &Language::default())?.call
        {
            expr = Expr::call(conversion.gives, conversion, vec![expr]);
        }
        let mut port = |it: &Expr| match it.op {
            Op::Port(port) if read[port].ends_with("FAILEDROWS") || read[port].ends_with(".TOTALTRANSERRORS") => {
                refuse(format!("the count {}", read[port]))
            }
            Op::Port(port)
                if read[port].starts_with('$') && read[port].contains('.') && !read[port].ends_with(".STATUS") =>
            {
                Ok(Some(format!("v.get({})", names::quoted(&read[port]))))
            }
            Op::Port(port) if read[port].starts_with('$') || read[port].ends_with("TIME") => {
                Ok(Some(format!("v[{}]", names::quoted(&read[port]))))
            }
            Op::Port(port) => Ok(Some(format!("pc.{}", read[port]))),
            _ => Ok(None),
        };
        Ok(code::parsed(&format!("lambda v: {}", python::expression(&expr, &mut port)?)))
    }

    /// `from` and `to` are the scopes that the values come from and go to.
    fn assignments<'a>(
        &self,
        all: impl Iterator<Item = &'a Assignment>,
        from: &[String],
        to: &[String],
    ) -> Result<Vec<(String, Code)>> {
        let assignment = |it: &Assignment| {
            Ok((
                it.variable.trim().to_uppercase(),
                self.formula(&it.value, from, Some(self.scope(to).variables.type_of(&it.variable)?))?,
            ))
        };
        all.map(assignment).collect()
    }

    fn task(&mut self, task: &TaskNode<'_>, worklets: &[String]) -> Result<Built> {
        match &task.kind {
            _ if !task.enabled => Ok(("Task", Vec::new())),
            TaskKind::Unusable(problem) => Err(problem.clone()),
            TaskKind::Session(call) => self.session(
                call,
                worklets,
                Some(self.scope(worklets).variables.snapshot(true).into_iter().map(|it| it.0).collect()),
            ),
            TaskKind::Step(step) => self.step(step, worklets, self.scope(worklets).variables.as_parameters()),
            TaskKind::Worklet(worklet, assignments) => {
                let inner = [worklets, std::slice::from_ref(&task.name)].concat();
                // The parameter file outranks the assignment.
                let is_open = |it: &&Assignment| {
                    !it.after && self.scope(&inner).variables.parameters.get(it.variable.trim()).is_none()
                };
                let takes =
                    dictionary(self.assignments(assignments.iter().filter(is_open), worklets, &inner)?).named("takes");
                let gives = dictionary(self.assignments(assignments.iter().filter(|it| it.after), &inner, worklets)?)
                    .named("gives");
                Ok(("Worklet", [self.workflow(worklet, &inner)].into_iter().chain(takes).chain(gives).collect()))
            }
        }
    }

    fn step(&mut self, step: &Step, worklets: &[String], parameters: Parameters) -> Result<Built> {
        let path = |path: &std::path::Path| string(&path.to_string_lossy());
        Ok(match step {
            Step::Start => ("Task", Vec::new()),
            Step::Command { commands, fail_if_any_fails } => {
                let mut lines = Vec::new();
                for command in commands {
                    match self.job.line(command, Use::Task, parameters.clone())? {
                        Line::Shell(text) => lines.push(string(&text)),
                        // A dbt project has no files to list.
                        Line::Listing(Location::Matches(directory, pattern), Some(to))
                            if self.job.scalars.platform == super::Platform::Spark =>
                        {
                            lines.push(self.class("ListFiles", [path(&directory), string(&pattern), path(&to)]));
                        }
                        _ => {}
                    }
                }
                ("Command", [list(lines)].into_iter().chain(flag("fails_if_any_fails", *fail_if_any_fails)).collect())
            }
            Step::Assignment(assignments) => {
                let pairs = self.assignments(assignments.iter(), worklets, worklets)?;
                ("Assignment", vec![list(pairs.into_iter().map(|(name, formula)| call("", [string(&name), formula])))])
            }
            Step::Decision(text) => {
                ("Decision", vec![self.formula(if is_empty_condition(text) { "TRUE" } else { text }, worklets, None)?])
            }
            Step::Email { recipients, subject, text } => {
                ("Email", [recipients, subject, text].map(|it| string(&secrets::mask(it))).into())
            }
            Step::Control(Control::FailMe) => ("Fail", vec![string("me")]),
            Step::Control(Control::FailParent) => ("Fail", vec![string("parent")]),
            Step::Control(Control::FailWorkflow) => ("Fail", vec![string("workflow")]),
            Step::Control(Control::StopParent | Control::AbortParent) => {
                ("Fail", vec![string("parent"), "stops=True".into()])
            }
            Step::Control(_) => ("Fail", vec![string("workflow"), "stops=True".into()]),
            Step::Timer(Timer::AfterThisTask(delay)) => ("Timer", vec![delay.num_seconds().into()]),
            Step::WaitForFile { path: spelled, delete } => {
                let file =
                    self.job.runner.environment.paths.resolve(Purpose::Source, "", &parameters.expand(spelled))?;
                ("WaitForFile", [path(&self.job.relative(&file))].into_iter().chain(flag("delete", *delete)).collect())
            }
            Step::Timer(_) => return refuse("a Timer that waits for a set time"),
            Step::WaitForEvent { .. } | Step::RaiseEvent(_) => return refuse("an event between parallel branches"),
        })
    }

    /// `variables` is `None` for a session that runs alone, which has no parent to assign to or from.
    fn session(
        &mut self,
        call: &SessionCall<'_>,
        worklets: &[String],
        variables: Option<Vec<String>>,
    ) -> Result<Built> {
        let path = [worklets, std::slice::from_ref(&call.name)].concat().join(".");
        let number = self.job.survey.sessions.iter().position(|it| it.path == path).expect("surveyed");
        let (session, plan) = (&self.sessions[number], &self.job.survey.sessions[number].plan);
        let ([mut takes, mut gives], mut hooks) =
            (<[BTreeMap<String, String>; 2]>::default(), <[Vec<Code>; 3]>::default());
        for plan::Hook { moment, step, .. } in &call.hooks {
            let Step::Assignment(assignments) = step else {
                let (class, mut arguments) = self.step(step, worklets, plan.parameters.clone())?;
                let stops = *moment == Moment::Before
                    && call.stop_if_pre_session_command_fails
                    && class == "Command"
                    && arguments.len() == 1;
                arguments.extend(flag("fails_if_any_fails", stops));
                hooks[*moment as usize].push(self.class(class, [string(&call.name)].into_iter().chain(arguments)));
                continue;
            };
            let pairs = assignments
                .iter()
                .filter(|_| variables.is_some())
                .map(|it| (it.variable.trim().to_uppercase(), it.value.trim().to_uppercase()));
            match moment {
                Moment::Before => takes.extend(pairs),
                Moment::Success => gives.extend(pairs),
                Moment::Failure if variables.is_some() => return refuse("a variable assignment after a failure"),
                Moment::Failure => {}
            }
        }
        let is_declared = |name: &String| {
            call.mapping.iter().flat_map(|it| &it.variables).any(|it| it.name.eq_ignore_ascii_case(name))
        };
        let is_used =
            |name: &String| session.arguments.open.contains_key(name) || session.arguments.fixed.contains_key(name);
        let sees = code::strings(
            variables.iter().flatten().filter(|it| !is_declared(it)).map(|it| it.to_uppercase()).filter(is_used),
        );
        let own = [code::texts(&takes).named("takes"), code::texts(&gives).named("gives"), sees.named("sees")];
        self.driver.is_plain &= own.iter().all(Option::is_none);
        let hooks = hooks
            .into_iter()
            .zip(["before", "on_success", "on_failure"])
            .filter_map(|(hooks, name)| list(hooks).named(name));
        Ok(("Session", [string(&session.key)].into_iter().chain(own.into_iter().flatten()).chain(hooks).collect()))
    }
}
