//! The term that each port holds.

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::{Flow, Site};
use crate::expr::{Conversion, Expr, Op};
use crate::plan::{JoinType, Normalized, Source};
use crate::plan::{Transformation, initial_value};
use crate::sample::model::{Id, Term, coerced};
use crate::sample::tables::query_of;
use crate::value::{Type, Value};

impl Flow<'_> {
    /// What a link or a dataset gives a port, before its node does anything with it.
    pub(super) fn received(&mut self, site: Site, at: usize) -> Id {
        let id = self.receipts.get(&(site, at)).copied().unwrap_or_else(|| self.receive(site, at));
        *self.receipts.entry((site, at)).or_insert(id)
    }

    fn receive(&mut self, site: Site, at: usize) -> Id {
        let (index, ty) = (site.0, self.held(site.0, at));
        let port = &self.plan.graph[index].ports[at];
        let stored = self.stored.get(&index).and_then(|it| it.1.get(&at)).copied();
        let link = self.plan.graph.edges_directed(index, Incoming).find(|it| it.weight().to_port == at);
        let value = match (stored, link) {
            (Some(id), _) => coerced(
                self.model.cite(id),
                ty,
                (ty == Type::String && port.ty.precision > 0).then_some(port.ty.precision as usize),
            ),
            (None, Some(link)) if query_of(&self.plan.graph[index]).is_none_or(|it| !it.ports.contains(&at)) => {
                let sent = self.port((link.source(), 0), link.weight().from_port);
                converted(self.model.cite(sent), &link.weight().conversion, ty)
            }
            _ => Expr::literal(ty, Value::Null),
        };
        let guard = self.entering(index, if port.input { port.group } else { 0 });
        let id = self.checked(guard, value);
        let Some(default) = port.default.as_ref().filter(|_| port.input) else { return id };
        let default = self.lowered(site, at, &default.expr);
        let default = self.model.add(default);
        let absent = self.model.apply("ISNULL(A0)", &[id]);
        let value = absent.map(|absent| self.model.choose(ty, &[absent, default, id]));
        self.model.checks.extend(value.map(|value| (guard, value)));
        value.unwrap_or(id)
    }

    fn checked(&mut self, guard: Id, expr: Expr) -> Id {
        let mut numerals = Vec::new();
        expr.walk(&mut |it| match (&it.op, it.arguments.first()) {
            (Op::Call(call), Some(text)) if text.ty == Type::String && it.ty.is_number() => {
                let reads = call.name.to_lowercase().starts_with("to") || call.name == "IS_NUMBER";
                numerals.extend(reads.then(|| text.clone()));
            }
            _ => {}
        });
        let numerals: Vec<_> = numerals.into_iter().map(|text| self.model.add(text)).collect();
        self.model.numerals.extend(numerals);
        let fallible = expr.any(&|it| matches!(&it.op, Op::Call(call) if call.fallible));
        let id = self.model.add(expr);
        self.model.checks.extend(fallible.then_some((guard, id)));
        id
    }

    pub(super) fn port(&mut self, site: Site, at: usize) -> Id {
        if let Some(&id) = self.ports.get(&(site, at)) {
            return id;
        }
        let (index, node, ty) = (site.0, &self.plan.graph[site.0], self.held(site.0, at));
        let null = self.model.literal(ty, Value::Null);
        self.ports.insert((site, at), null);
        let copied = |copies: &[(usize, usize)]| copies.iter().find(|it| it.1 == at && it.0 != at).map(|it| it.0);
        let id = match (&node.transformation, &node.ports[at].formula) {
            (Transformation::Lookup(lookup), _) if lookup.columns.contains(&at) || !node.ports[at].input => {
                let entering = self.entering(index, 0);
                let (hit, dynamic) = (self.hit(site, lookup, entering), lookup.dynamic.as_ref());
                let arms = match dynamic.is_some_and(|it| it.new_lookup_row == at) {
                    true => [hit, self.model.number(2), self.model.number(1)],
                    false if dynamic.is_some() => {
                        [hit, self.received(site, at), self.model.push(Type::Bigint, Term::Serial)]
                    }
                    false => {
                        let default = node.ports[at]
                            .default
                            .as_ref()
                            .and_then(|it| it.expr.constant().map(|value| (it.expr.ty, value)));
                        [
                            hit,
                            self.received(site, at),
                            default.map_or(null, |(ty, value)| self.model.literal(ty, value.get())),
                        ]
                    }
                };
                if dynamic.is_some() && ty == Type::Date { arms[1] } else { self.model.choose(ty, &arms) }
            }
            (_, Some(formula)) if !node.ports[at].input => {
                let value = converted(self.lowered(site, at, &formula.expr), &formula.store, ty);
                let entering = self.entering(index, 0);
                self.checked(entering, value)
            }
            (Transformation::Router(router), _) if let Some(copy) = router.copies.iter().find(|it| it.0 == at) => {
                self.port(site, copy.1)
            }
            (Transformation::Invocation(it), _) if let Some(input) = copied(&it.copies) => self.port(site, input),
            (Transformation::Union(union), _) if !node.ports[at].input => {
                let inputs = union.groups.iter().enumerate().filter_map(|(group, it)| Some((group, copied(it)?)));
                let arms = inputs.flat_map(|(group, input)| [self.entering(index, group), self.port(site, input)]);
                let arms: Vec<_> = arms.chain([null]).collect();
                self.model.choose(ty, &arms)
            }
            (Transformation::Normalizer(it), _) if let Some((_, output)) = it.outputs.iter().find(|it| it.0 == at) => {
                let id = match output {
                    Normalized::Column(inputs) => match inputs.iter().flatten().next() {
                        Some(&input) if input != at => self.port(site, input),
                        _ => self.received(site, at),
                    },
                    Normalized::ColumnId(_) => self.model.number(1),
                    Normalized::Key(_) => self.model.push(Type::Bigint, Term::Serial),
                };
                self.model.coerce(id, ty)
            }
            (Transformation::Sequence(_), _) => {
                let id = self.model.push(Type::Bigint, Term::Serial);
                self.model.coerce(id, ty)
            }
            (Transformation::Rank(rank), _) if rank.rank_index == at => {
                let id = self.model.number(1);
                self.model.coerce(id, ty)
            }
            (Transformation::Joiner(joiner), _) => {
                let (value, group) = (self.received(site, at), node.ports[at].group);
                let kept = [JoinType::MasterOuter, JoinType::DetailOuter][group.min(1)];
                self.leaving(index, 0);
                let matched = self.matches[&site];
                let is_kept = joiner.join_type == kept || joiner.join_type == JoinType::FullOuter && group == 0;
                if is_kept || joiner.join_type == JoinType::Normal {
                    value
                } else {
                    self.model.choose(ty, &[matched, value, null])
                }
            }
            (Transformation::Source(Source::Table), _) => null,
            _ => self.received(site, at),
        };
        self.ports.insert((site, at), id);
        id
    }

    pub(super) fn expression(&mut self, site: Site, owner: usize, expr: &Expr) -> Id {
        let (expr, entering) = (self.lowered(site, owner, expr), self.entering(site.0, 0));
        self.checked(entering, expr)
    }

    /// The expression of port `owner`, over terms. Each of its branches is asked for.
    fn lowered(&mut self, site: Site, owner: usize, expr: &Expr) -> Expr {
        let ports = &self.plan.graph[site.0].ports;
        let is_variable =
            |port: usize| ports.get(port).is_some_and(|it| !it.input && !it.output && it.formula.is_some());
        let mut arguments: Vec<_> = expr.arguments.iter().map(|it| self.lowered(site, owner, it)).collect();
        let id = match &expr.op {
            &Op::Port(port) if is_variable(port) && is_variable(owner) && port >= owner => {
                let number = self.model.carried.len();
                let id = self.model.push(expr.ty, Term::Carried(number));
                self.model.carried.push((initial_value(ports[port].ty, &self.plan.language), id, id));
                self.carried.entry(site.0).or_default().push((number, port));
                id
            }
            &Op::Port(port) => self.port(site, port),
            Op::Aggregate(it) if it.name == "COUNT" || arguments.is_empty() => self.model.number(1),
            Op::Aggregate(_) | Op::Lead(_) => return coerced(arguments.swap_remove(0), expr.ty, None),
            &Op::Lookup(node)
                if let Transformation::Lookup(lookup) = &self.plan.graph[NodeIndex::new(node)].transformation =>
            {
                self.calls += 1;
                let (call, guard) = ((NodeIndex::new(node), self.calls), self.entering(site.0, 0));
                let inputs = self.plan.graph[call.0].ports.iter().enumerate().filter(|(_, port)| port.input);
                for ((port, _), argument) in inputs.zip(arguments) {
                    self.receipts.insert((call, port), self.model.add(argument));
                }
                self.hit(call, lookup, guard);
                let Some(port) = lookup.returns else { return Expr::literal(expr.ty, Value::Null) };
                self.port(call, port)
            }
            Op::Hole(_) | Op::Lookup(_) => return Expr::literal(expr.ty, Value::Null),
            Op::If | Op::Decode => {
                let entering = self.entering(site.0, 0);
                let (first, last) = (usize::from(matches!(expr.op, Op::Decode)), arguments.len() - 1);
                let value = (first == 1).then(|| self.model.add(arguments[0].clone()));
                for at in (first..last).step_by(2) {
                    let test = self.model.add(arguments[at].clone());
                    let test = value.map_or(Some(test), |value| self.model.compare(value, "=", test));
                    let ways = test.map(|test| self.model.fork(entering, test));
                    self.model.branches.extend(ways.into_iter().flatten());
                }
                return Expr { ty: expr.ty, op: expr.op.clone(), arguments };
            }
            op => return Expr { ty: expr.ty, op: op.clone(), arguments },
        };
        coerced(self.model.cite(id), expr.ty, None)
    }
}

fn converted(expr: Expr, conversion: &Conversion, ty: Type) -> Expr {
    let expr = match &conversion.call {
        Some(call) => Expr::call(ty, call.clone(), vec![expr]),
        None => expr,
    };
    coerced(expr, ty, conversion.cut)
}
