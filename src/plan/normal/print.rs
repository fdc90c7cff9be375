//! A normalized plan as text and as JSON. Neither shows a stock value or a secret.

use std::fmt::{self, Write};

use serde_json::{Map, Value, json};

use super::{Node, Normal, Port};
use crate::repository::{Code, Fact, Facts};
use crate::settings::secrets::{MASK, is_secret_name, mask};

const TYPE: [&str; 4] = ["datatype", "precision", "scale", "port type"];

/// The value of a fact of the node or port `owner`, as it may be shown.
pub fn masked(owner: &str, fact: &Fact) -> String {
    let holds_value = fact.label.ends_with("default") || fact.label.ends_with("expression");
    let is_literal = fact.code == Code::Text || fact.value.contains('\'');
    let is_secret = is_secret_name(&fact.label) || holds_value && is_secret_name(owner);
    if is_secret && is_literal && !fact.value.is_empty() { MASK.into() } else { mask(&fact.value) }
}

/// Makes control characters, and blanks at either end, visible.
pub fn legible(text: &str) -> String {
    if text.is_empty() || text.trim() != text {
        return format!("{text:?}");
    }
    text.chars().flat_map(|it| if it.is_control() { it.escape_debug().collect() } else { vec![it] }).collect()
}

impl Port {
    /// Such as `decimal(10,2)`.
    pub fn datatype(&self) -> String {
        let (datatype, precision) = (self.facts.text("datatype"), self.facts.text("precision"));
        match self.facts.get("scale").filter(|it| !it.stock) {
            Some(scale) => [datatype, "(", precision, ",", &scale.value, ")"].concat(),
            None if precision.is_empty() => datatype.into(),
            None => [datatype, "(", precision, ")"].concat(),
        }
    }
}

/// An embedded XML document as a line for each element, with its depth. `None` if it is no such document.
fn outline(document: &str) -> Option<Vec<(usize, String)>> {
    use quick_xml::events::Event;
    let mut reader = quick_xml::Reader::from_str(document);
    reader.config_mut().expand_empty_elements = true;
    let (mut lines, mut depth) = (Vec::<(usize, String)>::new(), 0);
    loop {
        let start = reader.buffer_position() as usize;
        match reader.read_event().ok()? {
            Event::Start(tag) => {
                depth += 1;
                lines.push((depth, tag.trim().into()));
            }
            Event::End(_) => depth -= 1,
            Event::Decl(_) => {}
            Event::Eof => return Some(lines).filter(|lines| depth == 0 && !lines.is_empty()),
            _ => match document.get(start..reader.buffer_position() as usize)?.trim() {
                "" => {}
                text => lines.last_mut()?.1 += &format!(": {text}"),
            },
        }
    }
}

fn lines<'f>(out: &mut String, indent: usize, owner: &str, facts: impl Iterator<Item = &'f Fact>) {
    for fact in facts {
        if let Some(outline) = fact.label.ends_with(" document").then(|| outline(&masked(owner, fact))).flatten() {
            let _ = writeln!(out, "{:indent$}{}:", "", legible(&fact.label));
            outline
                .iter()
                .for_each(|(depth, line)| _ = writeln!(out, "{:1$}{2}", "", indent + 2 * depth, legible(line)));
            continue;
        }
        let _ = writeln!(out, "{:indent$}{}: {}", "", legible(&fact.label), legible(&masked(owner, fact)));
    }
}

impl Normal<'_> {
    /// `NODE.PORT` for each link to a port.
    pub fn senders(&self, port: &Port) -> Vec<String> {
        let sender =
            |&(node, port): &(usize, usize)| format!("{}.{}", self.nodes[node].name, self.nodes[node].ports[port].name);
        port.from.iter().map(sender).collect()
    }

    /// Its own facts.
    pub fn head_text(&self) -> String {
        let mut out = legible(&self.title()) + "\n";
        lines(&mut out, 2, "", self.facts.stated());
        out
    }

    pub fn node_text(&self, node: &Node) -> String {
        let mut out = format!("  {}\n", legible(&node.title()));
        lines(&mut out, 4, &node.name, node.facts.stated());
        for (before, facts) in &node.after {
            let verb = if node.shape == super::Shape::Task { "after" } else { "reads" };
            out += &format!("    {verb} {}\n", legible(&self.nodes[*before].name));
            lines(&mut out, 6, "", facts.stated());
        }
        for port in &node.ports {
            let role = if port.is_group { "group".into() } else { port.facts.text("port type").to_lowercase() };
            let senders = self.senders(port).iter().map(|sender| format!("<- {sender}")).collect();
            let words = [vec![role, port.name.clone(), port.datatype()], senders].concat();
            let words: Vec<_> = words.iter().filter(|word| !word.is_empty()).map(|word| legible(word)).collect();
            out += &format!("    {}\n", words.join(" "));
            lines(&mut out, 6, &port.name, port.facts.stated().filter(|fact| !TYPE.contains(&fact.label.as_str())));
        }
        out
    }
}

impl fmt::Display for Normal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.head_text())?;
        self.nodes.iter().try_for_each(|node| write!(f, "\n{}", self.node_text(node)))?;
        writeln!(f)
    }
}

/// `version` rises when a field is removed or changes its meaning.
pub fn json(plans: &[Normal]) -> Value {
    let settings = |owner: &str, facts: &Facts| -> Map<_, _> {
        facts.stated().map(|fact| (fact.label.to_string(), masked(owner, fact).into())).collect()
    };
    let plan = |plan: &Normal| {
        let port = |port: &Port| json!({"name": port.name, "from": plan.senders(port), "settings": settings(&port.name, &port.facts)});
        let link =
            |(node, facts): &(usize, Facts)| json!({"node": plan.nodes[*node].name, "settings": settings("", facts)});
        let node = |node: &Node| {
            json!({
                "kind": node.kind, "name": node.name, "settings": settings(&node.name, &node.facts),
                "after": node.after.iter().map(link).collect::<Value>(),
                "ports": node.ports.iter().filter(|it| !it.is_group).map(port).collect::<Value>(),
                "groups": node.ports.iter().filter(|it| it.is_group).map(port).collect::<Value>(),
            })
        };
        json!({
            "kind": plan.kind.to_string(), "folder": plan.folder, "name": plan.name,
            "settings": settings("", &plan.facts), "nodes": plan.nodes.iter().map(node).collect::<Value>(),
        })
    };
    json!({"version": 1, "plans": plans.iter().map(plan).collect::<Value>()})
}
