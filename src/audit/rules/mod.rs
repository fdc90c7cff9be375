//! The audit's rules. Each has a file with its code, its documentation, its remedy and its check.

mod any_value_lookup;
mod cross_product;
mod dead_port;
mod flow;
mod ignored_update_strategy;
mod null_comparison;
mod number_to_string;
mod order_dependent;
mod password_in_command;
mod precision_lost;
mod silent_truncation;
mod unguarded_link;

use serde::Serialize;

pub(super) use any_value_lookup::Keys;
pub(super) use flow::{Design, Flow};

use super::Finding;
use crate::diagnostic::Place;
use crate::plan::TaskGraph;
use crate::settings::secrets::mask;

pub const RULES: [&Rule; 11] = [
    &password_in_command::RULE,
    &ignored_update_strategy::RULE,
    &cross_product::RULE,
    &silent_truncation::RULE,
    &number_to_string::RULE,
    &precision_lost::RULE,
    &null_comparison::RULE,
    &order_dependent::RULE,
    &unguarded_link::RULE,
    &any_value_lookup::RULE,
    &dead_port::RULE,
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Wrong whatever the data.
    High,
    /// Wrong for some data.
    Medium,
    Low,
}

impl Severity {
    pub fn word(self) -> &'static str {
        ["high", "medium", "low"][self as usize]
    }
}

#[derive(Serialize)]
pub struct Rule {
    pub code: &'static str,
    pub severity: Severity,
    pub title: &'static str,
    /// The harm, and what the rule leaves alone.
    pub doc: &'static str,
    pub remedy: &'static str,
    #[serde(skip)]
    check: Check,
}

enum Check {
    /// Is given each live node of a plan, and says what is amiss there.
    LiveNode(fn(&Flow<'_>, usize) -> Option<String>),
    /// Likewise, every node.
    Node(fn(&Flow<'_>, usize) -> Option<String>),
    /// Gives a task, a place and a message for each finding.
    Tasks(fn(&TaskGraph<'_>) -> Vec<(String, Place, String)>),
    Command(fn(&str) -> Option<String>),
}

/// What is being checked.
pub(super) struct Subject<'s> {
    pub folder: &'s str,
    pub name: &'s str,
    pub mapping: Option<usize>,
    pub workflow: Option<usize>,
}

impl Rule {
    fn finding(&self, subject: &Subject<'_>, instance: &str, place: &Place, message: &str) -> Finding {
        Finding {
            code: self.code,
            severity: self.severity,
            folder: subject.folder.into(),
            object: subject.name.into(),
            instance: instance.into(),
            message: mask(message),
            place: place.to_string(),
            remedy: self.remedy,
            mapping: subject.mapping,
            workflow: subject.workflow,
        }
    }
}

/// One message from several, or `None` from none.
fn listed(lead: &str, parts: impl Iterator<Item = String>) -> Option<String> {
    let mut parts: Vec<String> = parts.collect();
    parts.dedup();
    (!parts.is_empty()).then(|| format!("{lead}{}", parts.join("; ")))
}

pub(super) fn check_flow(flow: &Flow<'_>, subject: &Subject<'_>) -> impl Iterator<Item = Finding> + use<> {
    let mut findings = Vec::new();
    for rule in RULES {
        let (Check::Node(check) | Check::LiveNode(check)) = rule.check else { continue };
        for (index, node) in flow.plan.graph.node_weights().enumerate() {
            let message = (node.live || matches!(rule.check, Check::Node(_))).then(|| check(flow, index)).flatten();
            findings.extend(message.map(|message| rule.finding(subject, &node.name, &node.place, &message)));
        }
    }
    findings.into_iter()
}

pub(super) fn check_tasks(tasks: &TaskGraph<'_>, subject: &Subject<'_>) -> impl Iterator<Item = Finding> {
    RULES.into_iter().flat_map(move |rule| {
        let found = if let Check::Tasks(check) = rule.check { check(tasks) } else { Vec::new() };
        found.into_iter().map(move |(task, place, message)| rule.finding(subject, &task, &place, &message))
    })
}

pub(super) fn check_command(line: &str, place: &Place, subject: &Subject<'_>) -> impl Iterator<Item = Finding> {
    RULES.into_iter().filter_map(move |rule| match rule.check {
        Check::Command(check) => Some(rule.finding(subject, "", place, &check(line)?)),
        _ => None,
    })
}
