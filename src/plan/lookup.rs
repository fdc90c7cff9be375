//! Lookups, static and dynamic.

use super::bind::Site;
use super::ports::{Sees, leaf};
use super::session::refusal;
use super::{Association, Comparison, DynamicCache, Formula, Lookup, MatchPolicy, Operator};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{self, Op};
use crate::repository::{self, LookupSource, NullOrdering, Property, Role};

impl Site<'_> {
    pub fn lookup(self, definition: &repository::Transformation, refusals: &mut Vec<Diagnostic>) -> Result<Lookup> {
        let (part, properties) = (self.part, &self.part.properties);
        let kind = match properties.get(Property::LookupSourceType) {
            None if definition.flat_file.is_some() => LookupSource::FlatFile,
            _ => properties.choice(Property::LookupSourceType)?,
        };
        let is_file = kind == LookupSource::FlatFile;
        let columns: Vec<_> = part.ports_where(|port| port.role.is_lookup()).collect();
        refusals.extend(refusal(
            properties,
            Property::PersistentCache,
            "unsupported-persistent-cache",
            "a cache kept between runs",
        ));
        let condition = self.comparisons(Property::LookupCondition, |port| port.role.is_lookup())?;
        let dynamic =
            self.flag(Property::DynamicCache)?.then(|| self.dynamic_cache(&columns, &condition)).transpose()?;
        let compared = |port| dynamic.is_some() || condition.iter().any(|it| it.cached.0 == port);
        let source = self.lookup_source(definition, kind, &columns, compared, refusals);
        let source_order =
            matches!(&source, super::Source::Query(query) if query.named.is_some() && query.sql[0].ends_with("--"));
        let policy = match properties.choice(Property::LookupPolicy)? {
            // PowerCenter's query sorts a table's rows, and a database has no other order to rely on.
            MatchPolicy::Any if !is_file => MatchPolicy::First,
            policy => policy,
        };
        if policy == MatchPolicy::All && (dynamic.is_some() || !self.links().connected) {
            return Err(properties.invalid(Property::LookupPolicy, "possible for a dynamic or an unconnected Lookup"));
        }
        let null_is_highest = properties.choice::<NullOrdering>(Property::NullOrdering)? == NullOrdering::Highest;
        Ok(Lookup {
            source,
            columns,
            condition,
            policy,
            returns: part.ports_where(|port| port.role == Role::LookupReturn).next(),
            // These three are options of a flat-file Lookup only.
            case_sensitive: !is_file || self.flag(Property::CaseSensitive)?,
            null_is_highest: is_file.then_some(null_is_highest),
            sorted_input: is_file && self.flag(Property::SortedInput)?,
            uncached: !is_file && dynamic.is_none() && !self.flag(Property::LookupCaching)?,
            source_order,
            dynamic,
        })
    }

    fn dynamic_cache(self, columns: &[usize], condition: &[Comparison]) -> Result<DynamicCache> {
        let properties = &self.part.properties;
        let synchronized = refusal(
            properties,
            Property::SynchronizeDynamicCache,
            "unsupported-synchronized-cache",
            "writing to a lookup's source",
        );
        synchronized.map_or(Ok(()), Err)?;
        if condition.iter().any(|comparison| comparison.operator != Operator::Equal) {
            return Err(properties.invalid(Property::LookupCondition, "made of equalities, as a dynamic cache needs"));
        }
        Ok(DynamicCache {
            new_lookup_row: self.part.port_with(Role::NewLookupRow, "NewLookupRow")?,
            associations: columns.iter().map(|&column| self.association(column, condition)).collect::<Result<_>>()?,
            insert_else_update: self.flag(Property::InsertElseUpdate)?,
            update_else_insert: self.flag(Property::UpdateElseInsert)?,
            output_old_value_on_update: self.flag(Property::OutputOldValue)?,
            update_condition: self.condition_in(Property::UpdateCacheCondition, "TRUE", Sees::CachedRow)?,
        })
    }

    fn association(self, column: usize, condition: &[Comparison]) -> Result<Association> {
        let (port, language) = (&self.part.declared()[column], &self.binder.language);
        let key = condition.iter().find(|comparison| comparison.cached.0 == column);
        let value = match key.map(|key| key.probe.0) {
            Some(probe) => {
                let ty = self.part.ports[probe].ty;
                let expr = leaf(ty.holds(language.high_precision), Op::Port(probe));
                Some(Formula { expr, store: expr::convert_between(ty, port.ty, language)? })
            }
            None if port.role == Role::LookupSequence => None,
            None => {
                let text = if port.reference.is_empty() { &port.expression } else { &port.reference };
                if text.trim().is_empty() && port.output {
                    return Err(Diagnostic::new("unknown-port", format!("{} has no associated port", port.name)));
                }
                Some(self.formula(text, port.ty, Sees::Row).map_err(|problem| problem.at(&port.xml.place()))?)
            }
        };
        // A column that nothing is associated with takes no part in an update.
        let idle = key.is_none() && value.is_some() && port.reference.is_empty() && port.expression.trim().is_empty();
        Ok(Association {
            value,
            ignore_in_comparison: port.ignore_in_comparison || idle,
            ignore_null_inputs: port.ignore_null_inputs || idle,
        })
    }
}
