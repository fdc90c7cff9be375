//! Lists what differs between two paired plans, before anything is known of its effect.

use std::collections::BTreeSet;

use super::meaning::is_transparent;
use super::pairing::Pairing;
use crate::expr::syntax::rename;
use crate::lineage::Cell;
use crate::plan::normal::{Node, Normal, Port, Shape, masked};
use crate::repository::{Code, Fact, Facts, ObjectKind, Store, TransformationKind as Kind, Weight, same_name};

/// What decides whether an edit of weight `Data` changes any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Always,
    /// Whether it reaches a target.
    Reach,
    /// Whether anything that it reaches now receives something else.
    Meaning,
}

#[derive(Clone)]
pub struct Edit {
    /// Its node in the old plan and in the new.
    pub node: [Option<usize>; 2],
    pub port: Option<String>,
    pub what: String,
    /// As they may be shown. `None` where there was none.
    pub values: [Option<String>; 2],
    /// Tells edits apart whose values are masked.
    pub identity: u64,
    pub weight: Weight,
    pub test: Test,
    /// Where it starts to spread, in each plan.
    pub seeds: [Vec<Cell>; 2],
    /// Another edit implies it, so it is listed only if it changes data.
    pub implied: bool,
}

struct Editor<'e> {
    plans: [&'e Normal<'e>; 2],
    pairing: &'e Pairing,
    edits: Vec<Edit>,
}

pub fn edits(plans: [&Normal; 2], pairing: &Pairing) -> Vec<Edit> {
    let mut editor = Editor { plans, pairing, edits: Vec::new() };
    let mut whole = Edit::new([None, None], Test::Always);
    whole.seeds = plans.map(|plan| (0..plan.nodes.len()).map(Cell::Rows).collect());
    editor.facts(&whole, "", plans.map(|plan| &plan.facts), &|text| text.into(), |_, _| {});
    pairing.nodes.single(0).for_each(|index| editor.single_node(0, index));
    for (new, old) in pairing.nodes.0[1].iter().enumerate() {
        match old {
            Some(old) => editor.node([*old, new]),
            None => editor.single_node(1, new),
        }
    }
    editor.edits
}

impl Edit {
    pub fn new(node: [Option<usize>; 2], test: Test) -> Self {
        let (what, values, seeds) = Default::default();
        Self { node, port: None, what, values, identity: 0, weight: Weight::Data, test, seeds, implied: false }
    }

    pub fn saying(&self, what: impl Into<String>, values: [Option<String>; 2]) -> Self {
        Self { what: what.into(), values, ..self.clone() }
    }
}

const SINGLE: [&str; 2] = ["removed", "added"];

fn has_unknown(facts: &Facts) -> bool {
    facts.stated().any(|fact| fact.weight == Weight::Unknown && !fact.label.starts_with("interface "))
}

impl Editor<'_> {
    fn test(&self, side: usize, node: &Node) -> Test {
        match node.shape {
            _ if !matches!(self.plans[side].kind, ObjectKind::Mapping | ObjectKind::Mapplet | ObjectKind::Session) => {
                Test::Always
            }
            Shape::Transformation(_) | Shape::Mapplet | Shape::Function if !self.plans[side].is_target(node) => {
                Test::Reach
            }
            _ => Test::Always,
        }
    }

    fn single_node(&mut self, side: usize, index: usize) {
        let (plan, node) = (self.plans[side], &self.plans[side].nodes[index]);
        let test = if is_transparent(plan, node) && self.test(side, node) == Test::Reach {
            Test::Meaning
        } else {
            self.test(side, node)
        };
        let mut edit = Edit::new([None, None], test).saying(SINGLE[side], [None, None]);
        edit.node[side] = Some(index);
        edit.seeds[side] = (0..node.ports.len()).map(|port| Cell::Port(index, port)).collect();
        edit.seeds[side].extend((test != Test::Meaning).then_some(Cell::Logic(index)));
        if node.shape != Shape::Mapplet
            && node.ports.iter().map(|port| &port.facts).chain([&node.facts]).any(has_unknown)
        {
            edit.weight = Weight::Unknown;
        }
        let inside = plan
            .nodes
            .iter()
            .position(|it| it.shape == Shape::Mapplet && node.scope().strip_suffix('.') == Some(&it.name));
        edit.implied = inside.is_some_and(|mapplet| self.pairing.nodes.0[side][mapplet].is_none());
        let main =
            ["Filter Condition", "Join Condition", "Lookup condition", "table", "command 1", "condition", "default"];
        edit.values[side] =
            main.iter().find_map(|label| node.facts.get(label).filter(|it| !it.stock)).map(|it| masked(&node.name, it));
        self.edits.push(edit);
        if side == 1 && node.shape == Shape::Task {
            self.links([None, Some(index)]);
        }
    }

    fn node(&mut self, pair: [usize; 2]) {
        let (plans, pairing) = (self.plans, self.pairing);
        let nodes = [0, 1].map(|side| &plans[side].nodes[pair[side]]);
        let ports = &pairing.ports[pair[1]];
        let mut edit = Edit::new(pair.map(Some), self.test(1, nodes[1]));
        edit.seeds = pair.map(|node| vec![Cell::Logic(node)]);
        if !same_name(&nodes[0].name, &nodes[1].name) {
            let (from, to) = (nodes[0].scope(), nodes[1].scope());
            let moved = nodes[0].name[from.len()..] == nodes[1].name[to.len()..];
            let mapplet = |scope: &str| scope.trim_end_matches('.').to_owned();
            let implied = moved
                && pairing
                    .nodes
                    .pairs()
                    .any(|[a, b]| plans[0].nodes[a].name == mapplet(from) && plans[1].nodes[b].name == mapplet(to));
            let what = format!("{} from {}", if moved { "moved" } else { "renamed" }, nodes[0].name);
            // Without the mapping, nothing shows that a session's settings still reach their instance.
            let is_adrift = plans[1].kind == ObjectKind::Session && matches!(nodes[1].shape, Shape::Missing(_));
            let weight = if is_adrift { Weight::Data } else { Weight::Note };
            self.edits.push(Edit { weight, implied, ..edit.saying(what, [None, None]) });
        }
        // An old expression with the new names.
        let translate = |text: &str| {
            rename(text, |name| match plans[0].cited(nodes[0], name) {
                Some(cited) => {
                    let new = &plans[1].nodes[pairing.nodes.0[0][cited]?];
                    let qualifier = name.split_once('.').filter(|_| name.starts_with(':'))?.0;
                    Some(format!("{qualifier}.{}", new.name[new.scope().len()..].to_uppercase()))
                }
                None => Some(nodes[1].ports[ports.0[0][nodes[0].port(name)?]?].name.clone()),
            })
        };
        self.facts(&edit, &nodes[1].name, nodes.map(|node| &node.facts), &translate, |_, _| {});
        self.links(pair.map(Some));

        let is_transparent = is_transparent(plans[1], nodes[1]) && edit.test == Test::Reach;
        let by_meaning = if is_transparent { Test::Meaning } else { edit.test };
        for side in [0, 1] {
            for index in ports.single(side) {
                let port = &nodes[side].ports[index];
                let mut single = Edit {
                    test: by_meaning,
                    port: Some(port_title(nodes[side], port)),
                    ..edit.saying(SINGLE[side], [None, None])
                };
                let code =
                    ["expression", "condition"].iter().filter_map(|label| port.facts.get(label).filter(|it| !it.stock));
                let code = code.map(|fact| format!(" = {}", masked(&port.name, fact)));
                let from = plans[side].senders(port).into_iter().map(|sender| format!(" <- {sender}"));
                single.values[side] =
                    Some((port.datatype() + &code.chain(from).collect::<String>()).trim_start_matches(" = ").into());
                single.seeds = Default::default();
                single.seeds[side].push(Cell::Port(pair[side], index));
                // The fields after it in a file now take other text.
                single.seeds[side].extend(
                    matches!(nodes[side].shape, Shape::Source(store) if store != Store::Database)
                        .then_some(Cell::Rows(pair[side])),
                );
                single.weight = if has_unknown(&port.facts) { Weight::Unknown } else { Weight::Data };
                self.edits.push(single);
            }
        }
        let order = [0, 1].map(|side| {
            let ordered = |pair: &[usize; 2]| [0, 1].iter().all(|&side| nodes[side].ports[pair[side]].ordered);
            let mut pairs: Vec<_> = ports.pairs().filter(ordered).collect();
            pairs.sort_by_key(|pair| pair[side]);
            pairs
        });
        if order[0] != order[1] {
            let moved = |side: usize| {
                order[side].iter().zip(&order[1 - side]).filter(|(a, b)| a != b).map(|(a, _)| *a).collect::<Vec<_>>()
            };
            let names = |side| {
                moved(side).iter().map(|pair| nodes[1].ports[pair[1]].name.as_str()).collect::<Vec<_>>().join(", ")
            };
            let mut reordered =
                Edit { test: by_meaning, ..edit.saying("order of ports", [0, 1].map(|side| Some(names(side)))) };
            reordered.seeds =
                [0, 1].map(|side| moved(side).iter().map(|at| Cell::Port(pair[side], at[side])).collect());
            self.edits.push(reordered);
        }
        for at in ports.pairs() {
            let both = [0, 1].map(|side| &nodes[side].ports[at[side]]);
            let seeds = [0, 1].map(|side| vec![Cell::Port(pair[side], at[side])]);
            let edit = Edit { port: Some(port_title(nodes[1], both[1])), seeds, ..edit.clone() };
            self.port(&edit, nodes, both);
            let group =
                |text: &str| nodes[0].group(text).and_then(|old| ports.0[0][old]).map(|new| &nodes[1].ports[new].name);
            let regrouped =
                group(both[0].facts.text("group")).is_some_and(|name| same_name(name, both[1].facts.text("group")));
            self.facts(&edit, &both[1].name, both.map(|port| &port.facts), &translate, |fact, edit| {
                match fact.label.as_str() {
                    "group" | "output group" if regrouped && fact.value == both[1].facts.text("group") => {
                        (edit.weight, edit.implied) = (Weight::Note, true)
                    }
                    "expression" if !both[1].input => edit.test = by_meaning,
                    "default" => edit.test = by_meaning,
                    "port type" if is_transparent => edit.test = by_meaning,
                    // It may change a role, such as a Joiner's master side, that the plan with the old one cannot show.
                    "port type" if both[0].input != both[1].input || nodes[1].is(Kind::Joiner) => {
                        edit.seeds[1].push(Cell::Logic(pair[1]))
                    }
                    _ => {}
                }
            });
        }
    }

    fn port(&mut self, edit: &Edit, nodes: [&Node; 2], ports: [&Port; 2]) {
        let names_are_data = match nodes[1].shape {
            Shape::Source(store) => store != Store::FlatFile,
            Shape::Transformation(Kind::Lookup) => {
                ports[1].is_lookup && nodes[1].facts.text("Source Type") != "Flat File"
            }
            Shape::Transformation(kind) => {
                matches!(kind, Kind::Java | Kind::Sql | Kind::Xml | Kind::Other | Kind::Sequence)
            }
            _ => true,
        };
        // An expression in a parameter file cites ports by name.
        let is_code = |name: &str| {
            self.plans[1].cited(nodes[1], name).is_some_and(|it| self.plans[1].nodes[it].facts.is_set("is expression"))
        };
        let has_hole = || {
            nodes[1]
                .all_facts()
                .any(|(_, fact)| crate::expr::syntax::mentions(&fact.value).iter().any(|it| is_code(it.name)))
        };
        let writes_names = matches!(nodes[1].shape, Shape::Target(store) if store != Store::Database);
        if !same_name(&ports[0].name, &ports[1].name) || writes_names && ports[0].name != ports[1].name {
            let weight = if names_are_data || ports[1].input && has_hole() { Weight::Data } else { Weight::Note };
            self.edits.push(Edit { weight, ..edit.saying(format!("renamed from {}", ports[0].name), [None, None]) });
        }
        let senders = |side: usize| {
            ports[side].from.iter().map(|&from| self.pairing.port_identity(side, from)).collect::<BTreeSet<_>>()
        };
        if senders(0) != senders(1) || ports[0].from.len() != ports[1].from.len() {
            // Ports that keep their names can be listed together.
            let name = |side: usize| {
                let own = format!(".{}", ports[side].name);
                let senders: Vec<_> = self.plans[side]
                    .senders(ports[side])
                    .iter()
                    .map(|it| it.trim_end_matches(&own).to_owned())
                    .collect();
                (!senders.is_empty()).then(|| senders.join(", "))
            };
            let is_single =
                |side: usize| ports[side].from.iter().any(|from| self.pairing.nodes.0[side][from.0].is_none());
            self.edits.push(Edit {
                test: Test::Meaning,
                implied: is_single(0) || is_single(1),
                ..edit.saying("link from", [0, 1].map(name))
            });
        }
    }

    /// The links into a task, or a qualifier's sources.
    fn links(&mut self, node: [Option<usize>; 2]) {
        let (plans, pairing) = (self.plans, self.pairing);
        let links = |side: usize| node[side].map_or(&[][..], |index| &plans[side].nodes[index].after);
        let mut edit = Edit::new(node, Test::Always);
        edit.seeds = node.map(|node| node.map(Cell::Logic).into_iter().collect());
        let mut old: Vec<_> = links(0).iter().collect();
        let title = |side: usize, from: usize| Some(format!("link from {}", plans[side].nodes[from].name));
        let condition = |facts: &Facts| facts.get("condition").filter(|it| !it.stock).map(|it| masked("", it));
        // `$task.Status` follows its task.
        let translate = |text: &str| {
            rename(text, |name| {
                let (task, variable) = name.strip_prefix('$')?.split_once('.')?;
                let new = pairing.nodes.0[0][plans[0].nodes.iter().position(|it| same_name(&it.name, task))?]?;
                Some(format!("${}.{variable}", plans[1].nodes[new].name.to_uppercase()))
            })
        };
        for (from, facts) in links(1) {
            let edit = Edit { port: title(1, *from), ..edit.clone() };
            match old.iter().position(|it| pairing.nodes.0[0][it.0] == Some(*from)) {
                Some(known) => self.facts(&edit, "", [&old.remove(known).1, facts], &translate, |_, _| {}),
                None => self.edits.push(edit.saying("added", [None, condition(facts)])),
            }
        }
        for (from, facts) in old {
            self.edits.push(Edit { port: title(0, *from), ..edit.saying("removed", [condition(facts), None]) });
        }
    }

    fn facts(
        &mut self,
        base: &Edit,
        owner: &str,
        facts: [&Facts; 2],
        translate: &dyn Fn(&str) -> String,
        adjust: impl Fn(&Fact, &mut Edit),
    ) {
        let labels: BTreeSet<_> = facts.iter().flat_map(|facts| facts.stated()).map(|fact| &fact.label).collect();
        for label in labels {
            let [old, new] = facts.map(|facts| facts.get(label));
            let old = old.map(|it| Fact {
                value: if it.code == Code::Expression { translate(&it.value).into() } else { it.value.clone() },
                ..it.clone()
            });
            let both = [old.as_ref(), new];
            let raw = both.map(|fact| fact.map(|fact| &fact.value));
            let Some(fact) = both.into_iter().flatten().max_by_key(|fact| fact.weight).filter(|_| raw[0] != raw[1])
            else {
                continue;
            };
            let values =
                both.map(|fact| fact.filter(|it| !(it.stock && it.value.is_empty())).map(|fact| masked(owner, fact)));
            let mut edit = match values[0] == values[1] {
                true => base.saying(format!("{label}: a secret changed"), [None, None]),
                false => base.saying(label.as_str(), values),
            };
            (edit.weight, edit.identity) = (fact.weight, super::pairing::hash(raw));
            adjust(fact, &mut edit);
            self.edits.push(edit);
        }
    }
}

fn port_title(node: &Node, port: &Port) -> String {
    let is_table = matches!(node.shape, Shape::Source(_) | Shape::Target(_));
    format!(
        "{} {}",
        if port.is_group {
            "group"
        } else if is_table {
            "column"
        } else {
            "port"
        },
        port.name
    )
}
