use super::{Check, Flow, Rule, Severity, listed};
use crate::plan::Transformation;

pub const RULE: Rule = Rule {
    code: "dead-port",
    severity: Severity::Low,
    title: "Logic reaches no target",
    doc: "A computed port, or a whole transformation, whose result reaches no target and has no effect need not be \
        migrated, or else a link is missing. Ports that only pass a value on are left alone, and so are mapplets and \
        reusable transformations, which other mappings may use in full.",
    remedy: "Link it if it was meant to be used, and otherwise delete it.",
    check: Check::Node(check),
};

fn check(flow: &Flow<'_>, node: usize) -> Option<String> {
    let designed = flow.designed(node).filter(|it| it.scope().is_empty())?;
    if !flow.node_matters(node)? && !flow.node(node).live {
        let is_table = matches!(flow.node(node).transformation, Transformation::Source(_) | Transformation::Target(_));
        return (!is_table).then(|| format!("nothing of the {} {} reaches a target", designed.kind, designed.name));
    }
    let is_written =
        |&at: &_| designed.port(&flow.port(at).name).is_some_and(|it| designed.ports[it].facts.is_set("expression"));
    let is_own = !designed.facts.is_set("reusable definition");
    let dead = flow
        .ports(node)
        .filter(|&it| is_own && flow.port(it).formula.is_some() && !flow.matters(it))
        .filter(is_written);
    listed("nothing uses ", dead.map(|it| flow.port(it).name.clone()))
}
