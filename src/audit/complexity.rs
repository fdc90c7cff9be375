//! A mapping's size in points, for ranking the work of moving it.

use crate::expr::syntax::mentions;
use crate::plan::normal::{Normal, Shape};
use crate::repository::{Code, TransformationKind as Kind};

pub const FORMULA: &str = "1 point for each source, target, Source Qualifier, Expression, Filter, Sorter and Sequence \
    Generator; 2 for each Lookup, Router, Union, Joiner, Aggregator, Rank and Update Strategy; 3 for each Normalizer, \
    Transaction Control and dynamic Lookup; 5 for any other transformation; 1 for every 5 function calls; and 1 for every \
    200 characters of SQL. Mapplets count by their contents. Below 15 is simple, below 40 medium, below 100 complex.";

pub fn score(plan: &Normal<'_>) -> usize {
    let (mut points, mut calls, mut sql) = (0, 0, 0);
    for node in &plan.nodes {
        points += match node.shape {
            Shape::Transformation(kind) => match kind {
                Kind::MappletInput | Kind::MappletOutput | Kind::MappletInterface => 0,
                Kind::SourceQualifier | Kind::Expression | Kind::Filter | Kind::Sorter | Kind::Sequence => 1,
                Kind::Lookup if node.facts.is_set("Dynamic Lookup Cache") => 3,
                Kind::Lookup | Kind::Router | Kind::Union | Kind::Joiner | Kind::Aggregator | Kind::Rank => 2,
                Kind::UpdateStrategy => 2,
                Kind::Normalizer | Kind::VsamNormalizer | Kind::TransactionControl => 3,
                _ => 5,
            },
            Shape::Source(_) | Shape::Target(_) | Shape::Missing(_) => 1,
            Shape::Mapplet | Shape::Parameter | Shape::Function | Shape::Task => 0,
        };
        for (_, fact) in node.all_facts() {
            match fact.code {
                Code::Expression if fact.value.contains('(') && fact.label != "default" => {
                    calls += mentions(&fact.value).iter().filter(|it| it.is_call).count();
                }
                Code::Sql => sql += fact.value.chars().count(),
                _ => {}
            }
        }
    }
    points + calls / 5 + sql / 200
}

pub fn band(score: usize) -> &'static str {
    match score {
        ..15 => "simple",
        15..40 => "medium",
        40..100 => "complex",
        _ => "very complex",
    }
}
