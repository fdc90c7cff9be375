//! A mapping's instances and links, with its mapplets inlined.

use compact_str::CompactString;
use hashbrown::HashMap;
use petgraph::unionfind::UnionFind;

use super::{Node, Normal, Port, Shape, definitions};
use crate::diagnostic::Result;
use crate::expr::syntax::mentions;
use crate::plan::outline::{DEEPEST_MAPPLET, MOST_INSTANCES};
use crate::repository::{Class, Code, Fact, Facts, Function, Instance, Key, Mapping, ObjectKind, PortName, Repository};
use crate::repository::{Transformation, TransformationKind as Kind, Weight, folded, same_name};

/// What a session sets for one instance.
pub(super) type Override = (String, Class, Facts);

struct Builder<'b, 'r> {
    repository: &'r Repository,
    plan: &'b mut Normal<'r>,
    overrides: &'b [Override],
    parents: Vec<&'r Mapping>,
    /// By class and lower-case name.
    nodes: HashMap<(Class, CompactString), usize>,
    interfaces: HashMap<usize, &'r Transformation>,
}

pub(super) fn build<'r>(
    plan: &mut Normal<'r>,
    repository: &'r Repository,
    mapping: &'r Mapping,
    overrides: &[Override],
) {
    let (nodes, interfaces) = (HashMap::new(), HashMap::new());
    let mut builder = Builder { repository, plan, overrides, parents: Vec::new(), nodes, interfaces };
    let facts = builder.body(mapping, "");
    builder.plan.facts.overlay(facts);
    builder.load_order(mapping);
    builder.functions(mapping);
}

impl<'r> Builder<'_, 'r> {
    fn find(&self, class: Class, scope: &str, name: &str) -> Option<usize> {
        self.nodes.get(&(class, folded(&[scope, name]))).copied()
    }

    fn push(&mut self, node: Node<'r>) -> usize {
        self.nodes.insert((node.class(), folded(&[&node.name])), self.plan.nodes.len());
        self.plan.nodes.push(node);
        self.plan.nodes.len() - 1
    }

    /// Returns the facts that belong to no node.
    fn body(&mut self, mapping: &'r Mapping, scope: &str) -> Facts {
        let mut facts = Facts::of(&mapping.header.xml);
        self.parents.push(mapping);
        mapping.variables.iter().for_each(|it| self.plan.nodes.push(definitions::variable(scope, it)));
        for instance in &mapping.instances {
            let name = format!("{scope}{}", instance.name);
            let mut overrides = Facts::of(&instance.xml);
            let given = self.overrides.iter().filter(|it| it.1 == instance.class && same_name(&it.0, &name));
            given.for_each(|it| overrides.overlay(it.2.clone()));
            if let Err(problem) = self.instance(mapping, instance, name.clone(), &overrides) {
                let Key { database, name: wanted, .. } = &instance.definition;
                let cause = if problem.code == "missing-object" { &problem.message } else { problem.code };
                overrides.add(Fact::new(
                    "no definition",
                    format!("{database} {wanted}: {cause}").trim(),
                    Weight::Unknown,
                ));
                self.push(Node::new(name, &format!("{:?}", instance.class), Shape::Missing(instance.class), overrides));
            }
        }
        self.parents.pop();
        let used: Vec<_> = mapping
            .instances
            .iter()
            .filter_map(|it| mapping.own_transformation(it))
            .chain(mapping.interface())
            .collect();
        for unused in mapping.transformations.iter().filter(|&it| !used.iter().any(|&used| std::ptr::eq(used, it))) {
            facts.under(
                &format!("unused {}", unused.header.name),
                Facts::whole(&unused.header.xml).at_most(Weight::Note),
            );
        }
        mapping.interface().into_iter().for_each(|interface| self.boundary(interface, scope, &mut facts));
        for instance in &mapping.instances {
            let Some(qualifier) = self.find(instance.class, scope, &instance.name) else { continue };
            for name in &instance.sources {
                let source = self.find(Class::Source, scope, name);
                let node = &mut self.plan.nodes[qualifier];
                match source {
                    Some(source) => node.after.push((source, Facts::default())),
                    None => node.facts.add(Fact::new(format!("source {name}"), "missing", Weight::Unknown)),
                }
            }
        }
        for connector in &mapping.connectors {
            let (from, to) = (&connector.from, &connector.to);
            if let (Some(from), Some((node, port))) = (self.end(scope, from, false), self.end(scope, to, true)) {
                let port = &mut self.plan.nodes[node].ports[port];
                port.from.push(from);
                port.facts.under("link", Facts::of(&connector.xml));
            } else {
                let label = format!("link from {}.{} to {}.{}", from.instance, from.port, to.instance, to.port);
                facts.under(&label, Facts::of(&connector.xml));
                facts.add(Fact::new(label, "leads to nothing that is there", Weight::Unknown));
            }
        }
        facts
    }

    fn instance(&mut self, mapping: &'r Mapping, instance: &Instance, name: String, overrides: &Facts) -> Result<()> {
        let (key, xml) = (&instance.definition, &instance.xml);
        let node = match instance.class {
            Class::Source | Class::Target => {
                definitions::table(name, self.repository.resolve(key, xml)?, instance.class, overrides)
            }
            Class::Transformation => {
                let own = mapping.own_transformation(instance);
                let definition = own.map_or_else(|| self.repository.resolve(key, xml), Ok)?;
                let mut node = definitions::transformation(name, definition, overrides);
                if own.is_none() {
                    // The instances of a reusable Sequence Generator share its counter.
                    let weight = if definition.kind == Kind::Sequence { Weight::Data } else { Weight::Note };
                    node.facts.add(Fact::new("reusable definition", &definition.header.name, weight));
                }
                node
            }
            Class::Mapplet => {
                let mapplet: &Mapping = self.repository.resolve(key, xml)?;
                let loops = self.parents.iter().any(|&parent| std::ptr::eq(parent, mapplet));
                if loops || self.parents.len() > DEEPEST_MAPPLET || self.plan.nodes.len() > MOST_INSTANCES {
                    return Err(crate::diagnostic::Diagnostic::new(if loops { "cycle" } else { "too-complex" }, ""));
                }
                let mut facts = self.body(mapplet, &format!("{name}."));
                facts.overlay(overrides.clone());
                facts.add(Fact::new("definition", &mapplet.header.name, Weight::Note));
                self.interfaces.extend(mapplet.interface().map(|interface| (self.plan.nodes.len(), interface)));
                Node::new(name, "Mapplet", Shape::Mapplet, facts)
            }
        };
        self.push(node);
        Ok(())
    }

    fn behind(&self, scope: &str, outer: &crate::repository::Port) -> Option<(usize, usize)> {
        let node = self.find(Class::Transformation, scope, &outer.group)?;
        Some((node, self.plan.nodes[node].port(&outer.reference)?))
    }

    /// The interface has the real types; the ports behind it often keep a placeholder.
    fn boundary(&mut self, interface: &Transformation, scope: &str, facts: &mut Facts) {
        facts.under("interface", Facts::of(&interface.header.xml));
        facts.add(Fact::new("interface name", &interface.header.name, Weight::Note));
        for outer in &interface.ports {
            let Some((node, port)) = self.behind(scope, outer) else {
                facts.under(&format!("interface port {}", outer.name), Facts::whole(&outer.xml));
                continue;
            };
            let (port, mut own) = (&mut self.plan.nodes[node].ports[port], Facts::of(&outer.xml));
            own.remove("copies");
            if outer.default.is_empty() {
                own.remove("default");
            }
            ["datatype", "precision", "scale"]
                .iter()
                .filter_map(|label| own.remove(label))
                .for_each(|it| port.facts.add(it));
            own.add(Fact { stock: outer.name == port.name, ..Fact::new("name", &outer.name, Weight::Note) });
            port.facts.under("interface", own);
            port.ty = Some(outer.ty);
        }
    }

    fn end(&mut self, scope: &str, end: &PortName, input: bool) -> Option<(usize, usize)> {
        let index = self.find(end.class, scope, &end.instance)?;
        if let Some(interface) = self.interfaces.get(&index) {
            let outer = interface.ports.iter().find(|it| it.input == input && same_name(&it.name, &end.port))?;
            return self.behind(&format!("{}.", self.plan.nodes[index].name), outer);
        }
        let node = &mut self.plan.nodes[index];
        let fits = |port: &Port| if input { port.input } else { port.output };
        let exact = node.ports.iter().position(|port| port.name == end.port && fits(port));
        let port = exact.or_else(|| node.ports.iter().position(|port| same_name(&port.name, &end.port) && fits(port)));
        if port.is_none() && matches!(node.shape, Shape::Missing(_)) {
            // Its links are all that shows its ports, which are kept in order of name.
            let at = node.ports.partition_point(|port| (&port.name, port.input) < (&end.port, input));
            node.ports.insert(at, Port { name: end.port.clone(), input, output: !input, ..Port::default() });
            let links = self.plan.nodes.iter_mut().flat_map(|node| &mut node.ports).flat_map(|port| &mut port.from);
            links.filter(|from| from.0 == index && from.1 >= at).for_each(|from| from.1 += 1);
            return Some((index, at));
        }
        Some((index, port?))
    }

    /// The targets of one pipeline load together, so only the order of pipelines counts.
    fn load_order(&mut self, mapping: &Mapping) {
        let mut pipelines = UnionFind::new(self.plan.nodes.len());
        for (index, node) in self.plan.nodes.iter().enumerate() {
            for input in node.inputs().into_iter().filter(|&input| !self.plan.nodes[input].is(Kind::Sequence)) {
                pipelines.union(index, input);
            }
        }
        for (name, facts) in Facts::by_target(&mapping.header.xml) {
            match self.find(Class::Target, "", name) {
                Some(target) => self.plan.nodes[target].facts.overlay(facts),
                None => self.plan.facts.add(Fact::new(
                    format!("target {name} of the load order"),
                    "missing",
                    Weight::Unknown,
                )),
            }
        }
        let unlisted = mapping.instances.iter().filter(|it| it.class == Class::Target).map(|it| &it.name);
        let mut order = Vec::new();
        for name in mapping.load_order.iter().chain(unlisted) {
            let Some(target) = self.find(Class::Target, "", name) else { continue };
            let pipeline = pipelines.find(target);
            let position = order.iter().position(|&known| known == pipeline).unwrap_or(order.len());
            order.extend((position == order.len()).then_some(pipeline));
            let fact = Fact::new("load order", (position + 1).to_string(), Weight::Data);
            self.plan.nodes[target].facts.set(Fact { stock: position == 0, ..fact });
        }
    }

    /// Adds the user-defined functions that are called, and those that they call.
    fn functions(&mut self, mapping: &Mapping) {
        let (mut next, mut level_end, mut levels) = (0, self.plan.nodes.len(), 0);
        // Deeper calls are refused anyway, and following each of them from every other would take hours.
        while let Some(node) = self.plan.nodes.get(next).filter(|_| levels < crate::expr::syntax::NESTING_LIMIT / 2) {
            let code = node.all_facts().filter(|(_, fact)| fact.code == Code::Expression && fact.value.contains(':'));
            let names = code.flat_map(|(_, fact)| mentions(&fact.value)).map(|it| it.name.to_uppercase());
            let called: Vec<String> = names.filter_map(|name| Some(name.strip_prefix(":UDF.")?.into())).collect();
            for name in called {
                let folders = self.repository.functions().map(|it| &it.header.folder);
                let found = [&mapping.header.folder].into_iter().chain(folders).find_map(|folder| {
                    self.repository
                        .resolve::<Function>(&Key::new(ObjectKind::Function, folder, &name), &mapping.header.xml)
                        .ok()
                });
                let known = self.plan.nodes.iter().any(|it| it.shape == Shape::Function && same_name(&it.name, &name));
                self.plan.nodes.extend(found.filter(|_| !known).map(definitions::function));
            }
            next += 1;
            if next == level_end {
                (level_end, levels) = (self.plan.nodes.len(), levels + 1);
            }
        }
    }
}
