//! What each kind of transformation becomes in a plan.

use super::bind::{Finding, Site};
use super::outline::{Defined, unknown_port};
use super::ports::Sees;
use super::session::refusal;
use super::{Aggregator, Joiner, Operator, Rank, Router, Sequence, Sorter, Transformation, Union};
use crate::diagnostic::{Diagnostic, Result};
use crate::repository::{self, Class, Property, RankEnd, Role, TransformationKind as Kind};

impl Site<'_> {
    /// What cannot be built is opaque.
    pub fn transformation(self, findings: &mut Vec<Finding>) -> Transformation {
        let mut refusals = Vec::new();
        let transformation = match self.part.definition {
            Defined::Table(table) if self.part.instance.class == Class::Source => {
                Transformation::Source(self.source(table, &mut refusals))
            }
            Defined::Table(table) => Transformation::Target(self.target(table, &mut refusals)),
            Defined::Transformation(definition) => self.build(definition, &mut refusals).unwrap_or_else(|problem| {
                refusals.push(problem);
                Transformation::Opaque
            }),
        };
        findings.extend(refusals.into_iter().map(|problem| self.finding(None, problem)));
        transformation
    }

    fn build(self, definition: &repository::Transformation, refusals: &mut Vec<Diagnostic>) -> Result<Transformation> {
        let (part, properties) = (self.part, &self.part.properties);
        let scope = || properties.choice(Property::Scope);
        let group_by = || part.ports_where(|port| port.group_by).collect();
        let refuse =
            |code| Diagnostic::new(code, format!("a transformation of the kind {} cannot run", definition.kind_name));
        let replaceable = |code| {
            refuse(code).remedy(format!(
                "give its output ports expressions under [replace.\"{}\"] in offcenter.toml",
                part.name
            ))
        };
        Ok(match part.kind().unwrap_or(definition.kind) {
            Kind::SourceQualifier if !self.tables().is_empty() => Transformation::Query(self.qualifier_query()?),
            Kind::SourceQualifier => Transformation::SourceQualifier,
            Kind::Expression | Kind::MappletInput | Kind::MappletOutput => Transformation::Expression,
            Kind::Filter => Transformation::Filter(self.condition_in(Property::FilterCondition, "TRUE", Sees::Row)?),
            Kind::Router => Transformation::Router(self.router(definition)?),
            Kind::Sorter => {
                refusals.extend(refusal(
                    properties,
                    Property::MergeOnly,
                    "unsupported-partitions",
                    "merging partitions",
                ));
                Transformation::Sorter(Sorter {
                    keys: definition
                        .ports
                        .iter()
                        .enumerate()
                        .filter_map(|(index, port)| Some((index, port.sort_key?)))
                        .collect(),
                    distinct: self.flag(Property::Distinct)?,
                    case_sensitive: self.flag(Property::CaseSensitive)?,
                    null_treated_low: self.flag(Property::NullTreatedLow)?,
                    scope: scope()?,
                })
            }
            Kind::Aggregator => Transformation::Aggregator(Aggregator {
                group_by: group_by(),
                sorted_input: self.flag(Property::SortedInput)?,
                scope: scope()?,
            }),
            Kind::Joiner => Transformation::Joiner(self.joiner()?),
            Kind::Lookup => Transformation::Lookup(self.lookup(definition, refusals)?),
            Kind::Sequence => Transformation::Sequence(self.sequence(definition)?),
            Kind::Union => Transformation::Union(self.union(definition)?),
            Kind::Rank => Transformation::Rank(Rank {
                group_by: group_by(),
                rank_port: part.port_with(Role::Rank, "to rank by")?,
                rank_index: part.port_with(Role::RankIndex, "RANKINDEX")?,
                top: properties.choice::<RankEnd>(Property::TopOrBottom)? == RankEnd::Top,
                number_of_ranks: self.number(Property::NumberOfRanks)?,
                case_sensitive: self.flag(Property::CaseSensitive)?,
                scope: scope()?,
            }),
            Kind::Normalizer => Transformation::Normalizer(self.normalizer(definition)?),
            Kind::UpdateStrategy => Transformation::UpdateStrategy {
                expression: self.condition_in(Property::UpdateStrategy, "DD_INSERT", Sees::Row)?,
                forward_rejected_rows: self.flag(Property::ForwardRejectedRows)?,
            },
            Kind::TransactionControl => {
                let condition =
                    self.condition_in(Property::TransactionCondition, "TC_CONTINUE_TRANSACTION", Sees::Row)?;
                Transformation::TransactionControl(condition)
            }
            Kind::VsamNormalizer => Transformation::Normalizer(self.normalizer(definition)?),
            Kind::XmlQualifier if properties.word(Property::ValidateSource).to_lowercase().starts_with("always") => {
                return Err(Diagnostic::new("unsupported-xml", "Always Validate is not supported"));
            }
            Kind::XmlQualifier => Transformation::SourceQualifier,
            Kind::ApplicationQualifier
                if self.read_table().is_some_and(|table| table.store == repository::Store::Mainframe) =>
            {
                refusals.extend(self.power_exchange_options().err());
                Transformation::SourceQualifier
            }
            Kind::Xml => return Err(refuse("unsupported-xml")),
            Kind::ApplicationQualifier => return Err(refuse("unsupported-application")),
            Kind::Java => return Err(replaceable("unsupported-java")),
            Kind::Sql => self.sql_transformation(&definition.extensions)?,
            Kind::StoredProcedure => self.stored_procedure()?,
            Kind::MappletInterface | Kind::Other => return Err(replaceable("unsupported-transformation")),
        })
    }

    pub fn input(self, name: &str) -> Result<usize> {
        self.part.port(name, |_, port| port.input).ok_or_else(|| unknown_port(name))
    }

    /// Pairs an input with an output that takes its value as it is.
    pub fn copy(self, input: usize, output: usize) -> Result<(usize, usize)> {
        let [from, to] = [input, output].map(|port| &self.part.ports[port]);
        let high_precision = self.binder.language.high_precision;
        if from.ty.holds(high_precision) == to.ty.holds(high_precision) {
            return Ok((input, output));
        }
        Err(Diagnostic::new("type-mismatch", format!("{} copies {}, which has another datatype", to.name, from.name)))
    }

    fn router(self, definition: &repository::Transformation) -> Result<Router> {
        let group = |group: &repository::Group| {
            let condition = (!group.is_default).then(|| self.condition(&group.condition, "TRUE", Sees::Row));
            Ok((group.name.clone(), condition.transpose().map_err(|problem| problem.at(&group.xml.place()))?))
        };
        let copy = |output: usize| {
            let port = &definition.ports[output];
            if !definition.groups.iter().any(|group| !group.input && repository::same_name(&group.name, &port.group)) {
                return Err(Diagnostic::new("unknown-port", format!("{} is in no output group", port.name)));
            }
            self.copy(self.input(&port.reference)?, output).map(|(input, output)| (output, input))
        };
        Ok(Router {
            groups: definition.groups.iter().filter(|group| !group.input).map(group).collect::<Result<_>>()?,
            copies: self.part.ports_where(|port| !port.input).map(copy).collect::<Result<_>>()?,
        })
    }

    fn joiner(self) -> Result<Joiner> {
        let properties = &self.part.properties;
        let condition = self.comparisons(Property::JoinCondition, |port| port.role == Role::Master)?;
        if condition.iter().any(|comparison| comparison.operator != Operator::Equal) {
            return Err(properties.invalid(Property::JoinCondition, "made of equalities"));
        }
        Ok(Joiner {
            condition,
            join_type: properties.choice(Property::JoinType)?,
            case_sensitive: self.flag(Property::CaseSensitive)?,
            sorted_input: self.flag(Property::SortedInput)?,
            scope: properties.choice(Property::Scope)?,
        })
    }

    fn sequence(self, definition: &repository::Transformation) -> Result<Sequence> {
        let mapping = &self.binder.outline.bodies[self.part.body].mapping;
        let own = mapping.own_transformation(self.part.instance).is_some();
        // A mapplet's Sequence Generator is always reusable, so its instances share the counter.
        let owner = if own { format!("/{}", mapping.header.name) } else { String::new() };
        let sequence = Sequence {
            counter: format!("{}{owner}/{}", definition.header.folder, definition.header.name),
            nextval: self.part.port_with(Role::NextValue, "NEXTVAL")?,
            currval: self.part.port_with(Role::CurrentValue, "CURRVAL")?,
            current_value: self.number(Property::CurrentValue)?,
            start_value: self.number(Property::StartValue)?,
            increment_by: self.number(Property::IncrementBy)?,
            end_value: self.number(Property::EndValue)?,
            cycle: self.flag(Property::Cycle)?,
            reset: self.flag(Property::Reset)?,
            cached_values: self.number(Property::CachedValues)?,
        };
        if sequence.increment_by < 0 {
            return Err(self.part.properties.invalid(Property::IncrementBy, "zero or more"));
        }
        Ok(sequence)
    }

    fn union(self, definition: &repository::Transformation) -> Result<Union> {
        let mut groups = vec![Vec::new(); definition.groups.iter().filter(|group| group.input).count().max(1)];
        for (input, output) in &definition.dependencies {
            let output = self.part.port(output, |_, port| port.output).ok_or_else(|| unknown_port(output))?;
            let input = self.input(input)?;
            groups[self.part.ports[input].group].push(self.copy(input, output)?);
        }
        if definition.dependencies.is_empty() {
            for (group, pairs) in groups.iter_mut().enumerate() {
                let inputs =
                    self.part.ports_where(|port| port.input).filter(|&port| self.part.ports[port].group == group);
                let copies = inputs.zip(self.part.ports_where(|port| port.output));
                *pairs = copies.map(|(input, output)| self.copy(input, output)).collect::<Result<_>>()?;
            }
        }
        Ok(Union { groups })
    }
}
