//! The Lookup transformation with a static cache, connected or called as `:LKP`.

use std::rc::Rc;

use petgraph::graph::NodeIndex;

use super::{Built, Lowering};
use crate::diagnostic::Result;
use crate::plan::{Lookup, MatchPolicy, Operator, Source, Transformation};
use crate::translate::relational::{Flow, Join, Key, joined};
use crate::translate::scalar::{Lowered, Sql, choose};
use crate::translate::{Platform, refuse};
use crate::value::Type;

pub struct Cache {
    flow: Flow,
    /// Its side of each comparison.
    operands: Vec<Sql>,
    /// The lookup ports that are used, with their columns.
    ports: Vec<(usize, Sql)>,
    /// Which of several matches comes first.
    order: Vec<Key>,
    /// How many rows have this one's key. No two with one key are left, where every comparison is an equality.
    matches: Sql,
    is_unique: bool,
}

/// The columns that a probe adds.
struct Found {
    ports: Vec<(usize, Sql)>,
    /// NULL where nothing matches.
    matches: Sql,
}

impl Lowering<'_, '_> {
    fn cache(&mut self, index: NodeIndex, lookup: &Lookup) -> Result<Rc<Cache>> {
        if lookup.dynamic.is_some() {
            return refuse("a dynamic cache");
        } else if let Some(cache) = self.caches.get(&index) {
            return Ok(cache.clone());
        }
        let (node, connected) = (&self.plan.graph[index], !self.plan.links(index).is_empty());
        let used = |port: usize| {
            if connected { self.plan.links_from(index, port).next().is_some() } else { lookup.returns == Some(port) }
        };
        let compared = |port: usize| lookup.condition.iter().any(|it| it.cached.0 == port);
        let [wanted, read]: [Vec<usize>; 2] = [false, true]
            .map(|all| lookup.columns.iter().copied().filter(|&it| used(it) || all && compared(it)).collect());
        let (outer, mut built) =
            ((self.skips, std::mem::replace(&mut self.instance, format!("{} cache", node.name))), self.nulls(node));
        let mut flow = match &lookup.source {
            Source::Query(query) if lookup.uncached && self.writes_any(&query.tables) => {
                return refuse("an uncached Lookup on a table that its session writes");
            }
            Source::Query(query) => self.read_table(node, query, &mut built)?,
            Source::File(source) => self.read_file(index, source, &lookup.columns, &read, &mut built)?,
            _ => return refuse("this kind of lookup source"),
        };
        let mut operands = Vec::new();
        for comparison in &lookup.condition {
            operands.push(self.operand(
                &mut flow,
                &built.ports[comparison.cached.0],
                &comparison.cached.1,
                lookup.case_sensitive,
            )?);
        }
        (self.skips, self.instance) = outer;
        let ports: Vec<_> = wanted
            .iter()
            .map(|&port| (port, self.program.define(&mut flow, &node.ports[port].name, &built.ports[port])))
            .collect();

        // First and Last go by the cache's order, which is that of its ports. Any goes by the source's.
        let (equal, unequal): (Vec<_>, Vec<_>) =
            lookup.condition.iter().zip(&operands).partition(|(it, _)| it.operator == Operator::Equal);
        let is_sorted = matches!(lookup.policy, MatchPolicy::First | MatchPolicy::Last | MatchPolicy::All);
        let mut columns: Vec<Sql> = unequal.iter().map(|it| it.1.clone()).collect();
        for (_, value) in ports.iter().filter(|(port, _)| is_sorted && !compared(*port)) {
            columns.push(self.folded(&mut flow, value, lookup.case_sensitive));
        }
        let mut order: Vec<Key> = columns
            .into_iter()
            .map(|sql| Key { null_is_low: lookup.null_is_highest == Some(false), ..Key::of(sql) })
            .collect();
        order = if lookup.source_order { flow.order.clone() } else { order };
        order = order
            .iter()
            .map(|key| if lookup.policy == MatchPolicy::Last { key.reversed() } else { key.clone() })
            .collect();
        if !lookup.source_order && (!is_sorted || !lookup.case_sensitive || lookup.policy == MatchPolicy::All) {
            order.extend(flow.order.clone());
        }
        let (keys, is_unique): (Vec<Sql>, _) =
            (equal.iter().map(|it| it.1.clone()).collect(), unequal.is_empty() && lookup.policy != MatchPolicy::All);
        let matches = match is_unique && lookup.policy == MatchPolicy::ReportError {
            true => self.program.define_over(
                &mut flow,
                "matches",
                &Sql::atom(format!("count(*) {}", self.program.over(&keys, None, None)), Type::Bigint),
            ),
            false => self.program.define(&mut flow, "matches", &Sql::integer(1)),
        };
        if is_unique {
            self.keep_first(&mut flow, &keys, &order);
        }
        let cache = Rc::new(Cache { flow, operands, ports, order, matches, is_unique });
        self.caches.insert(index, cache.clone());
        Ok(cache)
    }

    /// `cached operator probe`, under the Lookup's rules for NULL.
    fn comparison(&self, lookup: &Lookup, operator: Operator, cached: &Sql, probe: &Sql) -> Sql {
        let (symbol, [low, high]) = match operator {
            Operator::Equal => ("=", [cached, probe]),
            Operator::NotEqual => ("<>", [cached, probe]),
            Operator::Less => ("<", [cached, probe]),
            Operator::LessOrEqual => ("<=", [cached, probe]),
            Operator::Greater => ("<", [probe, cached]),
            Operator::GreaterOrEqual => ("<=", [probe, cached]),
        };
        let template = match (symbol, lookup.null_is_highest) {
            ("=", _) if lookup.uncached || probe.never_null => "#1 = #2".into(),
            ("=", _) if self.platform == Platform::Dbt => {
                return Sql::atom(format!("{{{{ same('{}', '{}') }}}}", cached.text, probe.text), Type::Integer)
                    .testing();
            }
            ("=", _) => "#1 <=> #2".into(),
            (_, None) => format!("^1 {symbol} #2"),
            ("<>", _) => "#1 is distinct from #2".into(),
            ("<", Some(highest)) => {
                format!("^1 < #2 or #{} is null and #{} is not null", 1 + u8::from(highest), 2 - u8::from(highest))
            }
            (_, Some(highest)) => format!("^1 <= #2 or #{} is null", 1 + u8::from(highest)),
        };
        self.platform.test(&template, &[low, high])
    }

    /// `inputs` gives each input port's value.
    fn probe(
        &mut self,
        index: NodeIndex,
        lookup: &Lookup,
        inputs: &dyn Fn(usize) -> Sql,
        flow: &mut Flow,
    ) -> Result<Found> {
        let node = &self.plan.graph[index];
        let (cache, mut comparisons) = (self.within(node, |this| this.cache(index, lookup))?, Vec::new());
        for (comparison, cached) in lookup.condition.iter().zip(&cache.operands) {
            let probe = self.operand(flow, &inputs(comparison.probe.0), &comparison.probe.1, lookup.case_sensitive)?;
            comparisons.push(self.comparison(lookup, comparison.operator, &joined(cached), &probe));
        }
        let on = Sql::connect("and", comparisons).text;
        let step =
            self.program.join(flow, Join { kind: "left", step: Ok(cache.flow.step), on, is_optional: cache.is_unique });
        let mut take = |name: &str, value: &Sql| self.program.define_in(step, name, &joined(value));
        let ports = cache.ports.iter().map(|(port, value)| (*port, take(&node.ports[*port].name, value))).collect();
        let mut matches = take("matches", &cache.matches);
        if !cache.is_unique {
            let order: Vec<Key> =
                cache.order.iter().map(|key| Key { sql: take("match_order", &key.sql), ..key.clone() }).collect();
            let row: Vec<Sql> = flow.order.iter().map(|key| key.sql.clone()).collect();
            if lookup.policy == MatchPolicy::All {
                flow.order.extend(order);
            } else {
                let template = format!("sum(#1) {}", self.program.over(&row, None, None));
                matches =
                    self.program.define_over(flow, "matches", &self.platform.sql(Type::Bigint, &template, &[&matches]));
                self.keep_first(flow, &row, &order);
            }
        }
        Ok(Found { ports, matches })
    }

    fn ambiguous(&self, lookup: &Lookup, found: &Found) -> Option<Sql> {
        (lookup.policy == MatchPolicy::ReportError).then(|| self.platform.test("#1 > 1", &[&found.matches]))
    }

    pub(super) fn lookup(
        &mut self,
        index: NodeIndex,
        lookup: &Lookup,
        flow: &mut Flow,
        built: &mut Built,
    ) -> Result<()> {
        let found = self.probe(index, lookup, &|port| built.ports[port].clone(), flow)?;
        self.settle(flow, Lowered { fails: self.ambiguous(lookup, &found), ..found.matches.clone().into() })?;
        for (number, value) in found.ports {
            let (port, mut value) = (&self.plan.graph[index].ports[number], Lowered::from(value));
            if let Some(default) = &port.default {
                value = choose(vec![
                    self.platform.test("#1 is null", &[&found.matches]).into(),
                    self.stored(flow, port, default, &[])?,
                    value,
                ]);
            }
            built.ports[number] = self.store(flow, &port.name, value)?;
        }
        Ok(())
    }

    /// `arguments` has one for each of the Lookup's input ports.
    pub(super) fn lookup_call(&mut self, index: NodeIndex, arguments: &[Sql], flow: &mut Flow) -> Result<Lowered> {
        let node = &self.plan.graph[index];
        let Transformation::Lookup(lookup) = &node.transformation else {
            return refuse("a call of a stored procedure");
        };
        if arguments.iter().any(|it| it.text.contains('\u{4}')) {
            return refuse("a lookup on a mapping variable that is being set");
        }
        let found = self.probe(
            index,
            lookup,
            &|port| arguments[node.ports[..port].iter().filter(|it| it.input).count()].clone(),
            flow,
        )?;
        let returned =
            found.ports.iter().find(|it| Some(it.0) == lookup.returns).map_or(Sql::null(Type::Null), |it| it.1.clone());
        Ok(Lowered { fails: self.ambiguous(lookup, &found), ..returned.into() })
    }
}
