//! Tasks other than sessions and worklets.

use chrono::{NaiveDateTime, TimeDelta};

use super::{Control, Header, Import, Properties, Property};
use crate::diagnostic::{Diagnostic, Result};
use crate::export::mirror;

#[derive(Clone, Debug)]
pub struct Task {
    pub header: Header,
    /// PowerCenter's name for its kind.
    pub kind_name: String,
    pub properties: Properties,
    /// A Command's lines or an Assignment's assignments, in order.
    steps: Vec<Assignment>,
    timer: Option<Timer>,
}

/// What a task does. Text keeps its `$` names.
#[derive(Clone, Debug)]
pub enum Step {
    Start,
    Command {
        commands: Vec<String>,
        fail_if_any_fails: bool,
    },
    Assignment(Vec<Assignment>),
    /// The condition; empty is true.
    Decision(String),
    Email {
        recipients: String,
        subject: String,
        text: String,
    },
    Control(Control),
    Timer(Timer),
    WaitForFile {
        path: String,
        delete: bool,
    },
    WaitForEvent {
        event: String,
        past_events: bool,
    },
    RaiseEvent(String),
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub variable: String,
    /// An expression in an Assignment task; elsewhere another variable's name.
    pub value: String,
    /// On a worklet's instance: made after the worklet, not before.
    pub after: bool,
}

#[derive(Clone, Debug)]
pub enum Timer {
    At(NaiveDateTime),
    /// At the time in a variable.
    Variable(String),
    AfterThisTask(TimeDelta),
    AfterParent(TimeDelta),
    AfterWorkflow(TimeDelta),
}

impl Task {
    pub(super) fn import(import: Import, task: &mirror::Task) -> Self {
        Self {
            header: import.header(task.name, task.index),
            kind_name: task.r#type.into(),
            properties: Properties::import(import, &task.attributes),
            steps: assignments(&task.pairs),
            timer: task.timer.first().and_then(timer),
        }
    }

    /// What it does under an instance's `overrides`.
    pub fn step(&self, overrides: &Properties) -> Result<Step> {
        let mut properties = self.properties.clone();
        properties.overlay(overrides);
        let text = |property| properties.text(property).to_owned();
        let refuse = |code, cause: &str| {
            Diagnostic::new(code, format!("{} task {} {cause}", self.kind_name, self.header.name))
                .at(&self.header.xml.place())
        };
        Ok(match self.kind_name.replace('-', " ").as_str() {
            "Start" => Step::Start,
            "Command" => Step::Command {
                commands: self.steps.iter().map(|step| step.value.clone()).filter(|it| !it.trim().is_empty()).collect(),
                fail_if_any_fails: properties.flag(Property::FailIfAnyCommandFails)?,
            },
            "Assignment" => Step::Assignment(self.steps.clone()),
            "Decision" => Step::Decision(text(Property::DecisionCondition)),
            "Email" => Step::Email {
                recipients: text(Property::EmailRecipients),
                subject: text(Property::EmailSubject),
                text: text(Property::EmailText),
            },
            "Control" => Step::Control(properties.choice(Property::ControlOption)?),
            "Timer" => Step::Timer(match &self.timer {
                Some(timer) => timer.clone(),
                None if properties.changed(Property::TimerVariable).is_some() => {
                    Timer::Variable(text(Property::TimerVariable))
                }
                None => return Err(refuse("invalid-setting", "has no time that can be read")),
            }),
            "Event Wait" if properties.changed(Property::WatchedFile).is_some() => Step::WaitForFile {
                path: text(Property::WatchedFile),
                delete: properties.flag(Property::DeleteWatchedFile)?,
            },
            "Event Wait" => {
                Step::WaitForEvent { event: text(Property::Event), past_events: properties.flag(Property::PastEvents)? }
            }
            "Event Raise" => Step::RaiseEvent(text(Property::Event)),
            _ => return Err(refuse("unsupported-task", "is of a kind that cannot run")),
        })
    }
}

pub(super) fn assignments(pairs: &[mirror::Pair]) -> Vec<Assignment> {
    let mut pairs: Vec<_> = pairs.iter().collect();
    pairs.sort_by_key(|pair| pair.execorder);
    let assignment = |it: &mirror::Pair| Assignment {
        variable: it.name.into(),
        value: it.value.into(),
        after: it.reverseassignment,
    };
    pairs.into_iter().map(assignment).collect()
}

fn timer(timer: &mirror::Timer) -> Option<Timer> {
    if timer.timertype.contains("VARIABLE") {
        return None;
    }
    if !timer.timertype.contains("RELATIVE") {
        let start = timer.start.first()?;
        let text = format!("{} {}", start.startdate, start.starttime);
        let formats = ["%m/%d/%Y %H:%M:%S", "%m/%d/%Y %H:%M"];
        return formats.iter().find_map(|format| NaiveDateTime::parse_from_str(&text, format).ok()).map(Timer::At);
    }
    let period = timer.period.first()?;
    let number = |text: &str| if text.is_empty() { Some(0) } else { text.parse::<u32>().ok().map(i64::from) };
    let delay =
        TimeDelta::try_minutes((number(period.days)? * 24 + number(period.hours)?) * 60 + number(period.minutes)?)?;
    Some(match timer.timertype {
        kind if kind.contains("TOPLEVEL") => Timer::AfterWorkflow(delay),
        kind if kind.contains("PARENT") => Timer::AfterParent(delay),
        _ => Timer::AfterThisTask(delay),
    })
}
