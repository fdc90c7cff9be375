//! Variable ports. One that reads the previous row is a window, and so is a running total.

use std::collections::{BTreeSet, HashMap};

use petgraph::graph::NodeIndex;
use petgraph::graphmap::DiGraphMap;

use super::formulas::Aggregates;
use super::{Built, Lowering};
use crate::diagnostic::Result;
use crate::expr::{Expr, Op};
use crate::plan::{Formula, Port};
use crate::translate::relational::Flow;
use crate::translate::scalar::{Lowered, Size, Sql};
use crate::value::{Date, Type, Value};

/// A variable port, by its number among all the node's ports.
pub type Variable<'p> = (usize, &'p Port, &'p Formula);

pub fn reads(expr: &Expr) -> BTreeSet<usize> {
    let mut ports = BTreeSet::new();
    expr.walk(&mut |it| ports.extend(if let Op::Port(port) = it.op { Some(port) } else { None }));
    ports
}

/// A variable port's value before the first row.
pub fn initial(ty: Type) -> Value<'static> {
    match ty {
        Type::Double => Value::Double(0.0),
        Type::Decimal => Value::Decimal(0.into()),
        Type::String | Type::Binary => Value::String(""),
        Type::Date => Value::Date(chrono::NaiveDate::from_yo_opt(1, 1).map(Date::from).unwrap_or_default()),
        _ => Value::Integer(0),
    }
}

/// A port's value as its own previous value, where `keeps` holds, plus `adds`.
struct Carry {
    keeps: Sql,
    adds: Sql,
    is_sum: bool,
}

/// Variable ports that need one another's previous values, taken apart to see whether they are a [`Carry`].
struct Cycle<'c> {
    members: &'c [Variable<'c>],
    /// The one whose previous value is read.
    head: usize,
}

impl Lowering<'_, '_> {
    pub(super) fn variables(&mut self, index: NodeIndex, flow: &mut Flow, built: &mut Built) -> Result<()> {
        let ports = self.plan.graph[index].ports.iter().enumerate().filter(|(_, port)| !port.input && !port.output);
        let all: Vec<Variable> =
            ports.filter_map(|(number, port)| Some((number, port, port.formula.as_deref()?))).collect();
        let later = |&(number, _, formula): &Variable| {
            reads(&formula.expr).into_iter().rfind(|&read| read >= number && all.iter().any(|it| it.0 == read))
        };
        let start = all.iter().position(|it| later(it).is_some()).unwrap_or(all.len());
        let end = all.iter().filter_map(later).max().map_or(start, |last| all.partition_point(|it| it.0 <= last));
        for (place, &(number, port, formula)) in all.iter().enumerate() {
            if place == start {
                self.looks_back = true;
                if !self.windows(&all[start..end], flow, built)? {
                    self.recurrence(&all[start..end], flow, built)?;
                }
            } else if !(start..end).contains(&place) {
                let value = self.stored(flow, port, formula, &built.ports)?;
                built.ports[number] = self.store(flow, &port.name, value)?;
            }
        }
        Ok(())
    }

    /// Whether windows can do it. If not, what they added is left for pruning.
    fn windows(&mut self, span: &[Variable], flow: &mut Flow, built: &mut Built) -> Result<bool> {
        let has_effects =
            |it: &Expr| matches!(&it.op, Op::Running(_)) || matches!(&it.op, Op::Call(call) if call.name == "ABORT");
        let (mut graph, mut remembered) = (DiGraphMap::<usize, ()>::new(), BTreeSet::new());
        for &(number, _, formula) in span {
            graph.add_node(number);
            for read in reads(&formula.expr).into_iter().filter(|&read| span.iter().any(|it| it.0 == read)) {
                graph.add_edge(number, read, ());
                remembered.extend((read >= number).then_some(read));
            }
        }
        let (mut ports, mut previous) = (built.ports.clone(), HashMap::<usize, Sql>::new());
        let mut effects: Vec<(usize, Lowered)> = Vec::new();
        let mut components = petgraph::algo::tarjan_scc(&graph);
        components.iter_mut().for_each(|component| component.sort_unstable());
        for component in components {
            let members: Vec<Variable> = span.iter().copied().filter(|it| component.contains(&it.0)).collect();
            let seen_by = |reader: usize, ports: &[Sql], previous: &HashMap<usize, Sql>| -> Vec<Sql> {
                ports
                    .iter()
                    .enumerate()
                    .map(|(port, now)| previous.get(&port).filter(|_| port >= reader).unwrap_or(now).clone())
                    .collect()
            };
            if members.len() > 1 || graph.contains_edge(component[0], component[0]) {
                let reads_back =
                    |head: &&usize| members.iter().any(|it| it.0 <= **head && graph.contains_edge(it.0, **head));
                let [&head] = component.iter().filter(reads_back).collect::<Vec<_>>()[..] else { return Ok(false) };
                let (cycle, port) =
                    (Cycle { members: &members, head }, members.iter().find(|it| it.0 == head).expect("a member").1);
                let seen = |reader| seen_by(reader, &ports, &previous);
                let carry = if members.iter().any(|it| it.2.expr.any(&has_effects)) {
                    None
                } else {
                    self.carry_of(&cycle, head, flow, &seen)?
                };
                let Some(carry) = carry else { return Ok(false) };
                ports[head] = self.carried(carry, port, flow);
                previous.insert(head, self.previous(&ports[head], port, flow));
            }
            for (number, port, formula) in members {
                if !previous.contains_key(&number) {
                    let value = self.stored(flow, port, formula, &seen_by(number, &ports, &previous))?;
                    ports[number] = self.program.define(flow, &port.name, &value.sql.value());
                    effects.push((number, value));
                }
                if remembered.contains(&number) && !previous.contains_key(&number) {
                    previous.insert(number, self.previous(&ports[number], port, flow));
                }
            }
        }
        // A row that fails part of the way leaves the later ports as they were, which no window can show.
        if effects.iter().any(|(_, value)| value.fails.is_some()) {
            return Ok(false);
        }
        for (_, value) in effects {
            self.settle(flow, value)?;
        }
        built.ports = ports;
        Ok(true)
    }

    fn previous(&mut self, value: &Sql, port: &Port, flow: &mut Flow) -> Sql {
        let first = self.platform.literal(initial(value.ty), value.ty).expect("a plain value");
        let template = format!("lag(#1, 1, !2) {}", self.program.over(&[], Some(&flow.order), None));
        let lagged = Sql {
            never_null: value.never_null,
            ..self.platform.sql(value.ty, &template, &[value, &first]).sized(value.size)
        };
        self.program.define_over(flow, &format!("previous_{}", port.name), &lagged)
    }

    /// Each row that does not keep the previous value starts a run.
    fn carried(&mut self, Carry { keeps, adds, is_sum }: Carry, port: &Port, flow: &mut Flow) -> Sql {
        let (platform, ty, order) =
            (self.platform, port.ty.holds(self.plan.language.high_precision), flow.order.clone());
        let adds = self.program.define(flow, &format!("{}_given", port.name), &adds.value());
        let mut runs = Vec::new();
        if keeps.text != "true" {
            let template = format!(
                "count(case when ?1 then null else 1 end) {}",
                self.program.over(&[], Some(&order), Some("unbounded"))
            );
            let keeps = self.program.define(flow, &format!("{}_keeps", port.name), &keeps);
            runs.push(self.program.define_over(
                flow,
                &format!("{}_run", port.name),
                &platform.sql(Type::Bigint, &template, &[&keeps]),
            ));
        }
        let (over, type_name) =
            (self.program.over(&runs, Some(&order), Some("unbounded")), platform.type_name(ty, Size::default()));
        let first = platform.literal(initial(ty), ty).expect("a plain value");
        let value = match (is_sum, runs.first()) {
            (true, _) if adds.never_null => platform.sql(ty, &format!("cast(sum(#1) {over} as {type_name})"), &[&adds]),
            (true, _) => platform.sql(
                ty,
                &format!("case when count(#1) {over} = count(*) {over} then cast(sum(#1) {over} as {type_name}) end"),
                &[&adds],
            ),
            (false, Some(run)) => platform.sql(
                ty,
                &format!("case when #2 = 0 then !3 else cast(first_value(#1) {over} as {type_name}) end"),
                &[&adds, run, &first],
            ),
            (false, None) => first,
        };
        let size = if is_sum { Size { digits: None, scale: adds.size.scale } } else { adds.size };
        let value =
            Sql { never_null: adds.never_null, ..value.sized(crate::translate::scalar::size_of_type(ty, size)) };
        self.program.define_over(flow, &port.name, &value)
    }

    /// The value that a member of a cycle stores. `seen` gives the ports as a reader sees them.
    fn carry_of(
        &mut self,
        cycle: &Cycle,
        member: usize,
        flow: &mut Flow,
        seen: &dyn Fn(usize) -> Vec<Sql>,
    ) -> Result<Option<Carry>> {
        let &(_, port, formula) = cycle.members.iter().find(|it| it.0 == member).expect("a member");
        let ty = port.ty.holds(self.plan.language.high_precision);
        let Some(mut carry) = self.carry(cycle, member, &formula.expr, flow, seen)? else { return Ok(None) };
        // Storing must change nothing that was stored before.
        let holds_whole = formula
            .store
            .call
            .as_ref()
            .is_none_or(|call| call.name == "to double" || ty.is_integer() && carry.adds.size.scale == Some(0));
        let is_alike = cycle.members.iter().all(|it| {
            it.1.ty.datatype == port.ty.datatype && (ty != Type::String || it.1.ty.precision == port.ty.precision)
        });
        carry.adds = formula.store.cut.map_or(carry.adds.clone(), |length| self.job.scalars.cut(carry.adds, length));
        Ok((holds_whole && is_alike && ty != Type::Decimal && formula.expr.ty.is_number() == ty.is_number())
            .then_some(carry))
    }

    fn carry(
        &mut self,
        cycle: &Cycle,
        reader: usize,
        expr: &Expr,
        flow: &mut Flow,
        seen: &dyn Fn(usize) -> Vec<Sql>,
    ) -> Result<Option<Carry>> {
        let recurs = |expr: &Expr| reads(expr).iter().any(|&read| cycle.members.iter().any(|it| it.0 == read));
        if !recurs(expr) {
            let value = self.evaluate(flow, expr, &seen(reader), &Aggregates::new())?;
            return Ok(value.fails.is_none().then(|| Carry {
                keeps: Sql::truth(false),
                adds: value.sql,
                is_sum: false,
            }));
        }
        let mut parts = Vec::new();
        for argument in &expr.arguments {
            let Some(part) = self.carry(cycle, reader, argument, flow, seen)? else { return Ok(None) };
            parts.push(part);
        }
        let platform = self.platform;
        Ok(match (&expr.op, &expr.arguments[..]) {
            (Op::Port(port), _) if *port < reader => return self.carry_of(cycle, *port, flow, seen),
            (Op::Port(port), _) => (*port == cycle.head).then(|| {
                let adds =
                    if expr.ty.is_number() { Sql { ty: expr.ty, ..Sql::integer(0) } } else { Sql::null(expr.ty) };
                Carry { keeps: Sql::truth(true), adds, is_sum: false }
            }),
            (Op::Call(call), [number]) if call.name == "to double" && number.ty.is_integer() => parts.pop(),
            (Op::Call(call), [a, b])
                if (call.name == "+" || call.name == "-" && !recurs(b)) && recurs(a) != recurs(b) =>
            {
                let (x, y) = (&parts[0].adds, &parts[1].adds);
                let adds = match (x.text.as_str(), y.text.as_str(), call.name) {
                    (_, "0", _) => x.clone(),
                    ("0", _, "+") => y.clone(),
                    _ => Sql {
                        never_null: x.never_null && y.never_null,
                        ..platform.sql(expr.ty, &format!("!1 {} #2", call.name), &[x, y])
                    },
                };
                let adds = adds.sized(Size { digits: None, ..x.size.max(y.size) });
                Some(Carry { keeps: parts[usize::from(recurs(b))].keeps.clone(), adds, is_sum: true })
            }
            (Op::If | Op::Decode, operands) => {
                let skip = usize::from(matches!(expr.op, Op::Decode));
                let is_result = |place: usize| place >= skip && (place - skip) % 2 == 1 || place + 1 == operands.len();
                let pick = |of: fn(&Carry) -> &Sql| {
                    let values = parts
                        .iter()
                        .enumerate()
                        .map(|(place, part)| if is_result(place) { of(part) } else { &part.adds });
                    let values = values.map(|it| it.clone().into()).collect();
                    if skip == 0 {
                        crate::translate::scalar::choose(values)
                    } else {
                        crate::translate::scalar::decode(platform, values)
                    }
                    .sql
                };
                let is_plain = operands.iter().enumerate().all(|(place, it)| is_result(place) || !recurs(it));
                is_plain.then(|| Carry {
                    keeps: pick(|it| &it.keeps),
                    adds: pick(|it| &it.adds),
                    is_sum: parts.iter().any(|it| it.is_sum),
                })
            }
            _ => None,
        })
    }
}
