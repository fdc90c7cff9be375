//! The variables of a workflow or worklet, its own and its tasks', and the expressions that read them.

use std::cell::RefCell;
use std::collections::HashMap;

use bumpalo::Bump;

use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{self, Context, Expr, Language, Parameter, Scope};
use crate::plan::{self, TaskGraph};
use crate::repository::{Variable, same_name};
use crate::settings::{Parameters, Settings};
use crate::state::{Status, TaskRecord};
use crate::value::{Date, Owned, PortType, Type, Value};

/// They are numbers, so that a bare `$task.Status` is a condition: true once the task has started.
const STATUSES: [&str; 7] = ["NOTSTARTED", "SUCCEEDED", "DISABLED", "FAILED", "STOPPED", "ABORTED", "STARTED"];
const COUNTS: [&str; 5] = ["srcsuccessrows", "srcfailedrows", "tgtsuccessrows", "tgtfailedrows", "totaltranserrors"];

/// A user-defined variable's name and value as text, and whether the value came from a row.
pub type Snapshot = Vec<(String, Option<String>, bool)>;

#[derive(Default)]
pub struct Variables<'v> {
    own: Vec<Own<'v>>,
    /// By lower-case name, with the status of the last task that did run.
    tasks: HashMap<String, (TaskRecord, Status)>,
    /// The built-ins and the parameter file's values.
    pub parameters: Parameters,
    /// No task will change them, so what a command refers to can be checked beforehand.
    pub settled: bool,
    workflow_time: Date,
    language: Language,
}

struct Own<'v> {
    declared: &'v Variable,
    value: Owned,
    from_row: bool,
}

/// Collects the values that an expression names.
struct Reading<'r> {
    variables: &'r Variables<'r>,
    read: RefCell<Vec<(Value<'r>, bool)>>,
    names: RefCell<Vec<String>>,
}

impl Scope for Reading<'_> {
    fn port(&self, name: &str) -> Option<(usize, PortType)> {
        let (datatype, value, from_row) = self.variables.find(name)?;
        let mut read = self.read.borrow_mut();
        read.push((value, from_row));
        self.names.borrow_mut().push(name.to_uppercase());
        Some((read.len() - 1, PortType { datatype, precision: 28, scale: 0 }))
    }

    fn parameter(&self, name: &str) -> Option<Parameter> {
        self.variables.parameters.get(name).map(|text| Parameter::Value(Type::String, Owned::String(text.into())))
    }
}

impl<'v> Variables<'v> {
    /// A variable starts with its value in `parameters`, or else in `saved` if it is persistent, or else its default.
    pub fn new(
        workflow: &TaskGraph<'v>,
        parameters: Parameters,
        saved: &Parameters,
        settings: &Settings,
        workflow_time: Date,
    ) -> Result<Self> {
        let language = Language { service: settings.service.clone(), ..Language::default() };
        let own = |declared: &'v Variable| {
            let name = &declared.name;
            let given =
                [&parameters].into_iter().chain(declared.persistent.then_some(saved)).find(|it| it.get(name).is_some());
            let value =
                match given.and_then(|it| it.get(name)).or(Some(&*declared.default).filter(|text| !text.is_empty())) {
                    None if declared.default_is_null => Owned::NULL,
                    None => plan::initial_value(declared.ty, &language),
                    Some(text) => plan::parse_value(declared, text, &language, workflow_time)?,
                };
            Ok(Own { declared, value, from_row: given.is_some_and(|it| it.is_from_row(name)) })
        };
        let own = workflow.variables.iter().map(own).collect::<Result<_>>()?;
        let tasks = workflow.graph.node_weights().map(|task| (task.name.to_lowercase(), Default::default())).collect();
        Ok(Self { own, tasks, parameters, settled: false, workflow_time, language })
    }

    fn find(&self, name: &str) -> Option<(Type, Value<'_>, bool)> {
        if let Some(own) = self.own.iter().find(|own| same_name(&own.declared.name, name)) {
            return Some((own.declared.ty.holds(false), own.value.get(), own.from_row));
        }
        if same_name(name, "WORKFLOWSTARTTIME") {
            return Some((Type::Date, Value::Date(self.workflow_time), false));
        }
        if let Some(status) = STATUSES.iter().position(|word| same_name(word, name)) {
            return Some((Type::Integer, Value::Integer(status as i64), false));
        }
        let name = name.strip_prefix('$')?.to_lowercase();
        let (task, variable) = name.rsplit_once('.')?;
        let (record, last_run) = self.tasks.get(task)?;
        let number = |value: Option<i64>| (Type::Bigint, value.map_or(Value::Null, Value::Integer), false);
        let time = |value: Option<Date>| (Type::Date, value.map_or(Value::Null, Value::Date), false);
        let error = match variable.starts_with("first") {
            true => {
                record.session.as_ref().and_then(|session| session.first_error.as_deref()).or(record.error.as_deref())
            }
            false => record.error.as_deref(),
        };
        Some(match variable {
            "status" => number(Some(record.status as i64)),
            "prevtaskstatus" => number((*last_run != Status::NotStarted).then_some(*last_run as i64)),
            "starttime" => time(record.started),
            "endtime" => time(record.ended),
            "errorcode" | "firsterrorcode" => number(record.ended.map(|_| error.is_some().into())),
            // A message may quote a row.
            "errormsg" | "firsterrormsg" => {
                (Type::String, record.ended.map_or(Value::Null, |_| Value::String(error.unwrap_or(""))), true)
            }
            "condition" => number(record.condition.map(i64::from)),
            _ => {
                let count = COUNTS.iter().position(|count| *count == variable)?;
                number(record.session.as_ref().map(|session| session.counts()[count] as i64))
            }
        })
    }

    pub fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    pub fn set_task(&mut self, task: &str, record: TaskRecord, last_run: Status) {
        self.tasks.insert(task.to_lowercase(), (record, last_run));
    }

    fn compile(&self, text: &str) -> Result<(Expr, Vec<(Value<'_>, bool)>)> {
        let reading = Reading { variables: self, read: RefCell::default(), names: RefCell::default() };
        Ok((expr::compile(text, &reading, &self.language)?, reading.read.into_inner()))
    }

    /// An expression, and in upper case the variable or the status that each of its ports stands for.
    pub fn compile_named(&self, text: &str) -> Result<(Expr, Vec<String>)> {
        let reading = Reading { variables: self, read: RefCell::default(), names: RefCell::default() };
        Ok((expr::compile(text, &reading, &self.language)?, reading.names.into_inner()))
    }

    /// What is wrong with a condition, or with an expression for `variable`.
    pub fn check(&self, text: &str, variable: Option<&str>) -> Result<()> {
        let ty = self.compile(text)?.0.ty;
        match variable {
            Some(name) => expr::convert(ty, self.own[self.position(name)?].declared.ty, &self.language).map(drop),
            None if ty.is_number() || ty == Type::Null => Ok(()),
            None => Err(Diagnostic::new("type-mismatch", format!("the condition `{}` is not a number", text.trim()))),
        }
    }

    /// The value, its type, and whether it owes anything to a row.
    pub fn evaluate(&self, text: &str, now: Date) -> Result<(Owned, Type, bool)> {
        let (compiled, read) = self.compile(text)?;
        let (values, arena): (Vec<_>, _) = (read.iter().map(|(value, _)| *value).collect(), Bump::new());
        let value = expr::evaluate_alone(&compiled, &values, &Context { arena: &arena, now });
        let value =
            value.map_err(|error| Diagnostic::new("aborted", format!("{}, in `{}`", error.message, text.trim())))?;
        Ok((value.into(), compiled.ty, read.iter().any(|(_, from_row)| *from_row)))
    }

    /// An empty condition is true, and so is one that is only a comment.
    pub fn holds(&self, condition: &str, now: Date) -> Result<bool> {
        if is_empty(condition) { Ok(true) } else { Ok(self.evaluate(condition, now)?.0.get().is_true()) }
    }

    pub fn type_of(&self, name: &str) -> Result<PortType> {
        Ok(self.own[self.position(name)?].declared.ty)
    }

    fn position(&self, name: &str) -> Result<usize> {
        let unknown = || Diagnostic::new("expression-name", format!("no variable {name} is declared"));
        self.own.iter().position(|own| same_name(&own.declared.name, name.trim())).ok_or_else(unknown)
    }

    pub fn assign(&mut self, name: &str, (value, ty, from_row): (Owned, Type, bool)) -> Result<()> {
        let (index, arena) = (self.position(name)?, Bump::new());
        let conversion = expr::convert(ty, self.own[index].declared.ty, &self.language)?;
        let context = Context { arena: &arena, now: self.workflow_time };
        let converted =
            conversion.call.as_ref().map_or(Ok(value.get()), |call| call.kernel.row(&[value.get()], &context));
        let converted =
            converted.map_err(|error| Diagnostic::new("bad-parameter", format!("{name}: {}", error.message)))?;
        (self.own[index].value, self.own[index].from_row) = (converted.into(), from_row);
        Ok(())
    }

    /// Sets a variable from text as a parameter file would spell it. `None` is NULL.
    pub fn assign_text(&mut self, name: &str, text: Option<&str>, from_row: bool) -> Result<()> {
        let index = self.position(name)?;
        let own = &mut self.own[index];
        let value = text.map(|text| plan::parse_value(own.declared, text, &self.language, self.workflow_time));
        (own.value, own.from_row) = (value.transpose()?.unwrap_or_default(), from_row);
        Ok(())
    }

    /// A variable or parameter as text, and whether it came from a row. `None` is NULL.
    pub fn text_of(&self, name: &str) -> Result<(Option<String>, bool)> {
        let (value, _, from_row) = self.evaluate(name, self.workflow_time)?;
        Ok(((!value.get().is_null()).then(|| plan::as_text(value.get())), from_row))
    }

    /// All the user-defined variables, or only the persistent ones.
    pub fn snapshot(&self, all: bool) -> Snapshot {
        let text = |own: &Own<'_>| (!own.value.get().is_null()).then(|| plan::as_text(own.value.get()));
        let kept = self.own.iter().filter(|own| all || own.declared.persistent);
        kept.map(|own| (own.declared.name.clone(), text(own), own.from_row)).collect()
    }

    /// What the text of a command, an email or a path may refer to.
    pub fn as_parameters(&self) -> Parameters {
        let mut values = self.parameters.clone();
        for (name, value, from_row) in self.snapshot(true) {
            // An empty variable would turn `rm $$DIR/*` on the wrong files, so it counts as undefined.
            match value.filter(|value| !value.is_empty() || from_row) {
                Some(value) => values.set_marked(&name, value, from_row),
                None => values.remove(&name),
            }
        }
        values
    }
}

pub fn is_empty(condition: &str) -> bool {
    condition.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with("--") || line.starts_with("//"))
}
