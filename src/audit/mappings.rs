//! Studies one mapping, and the sessions that run it.

use super::rules::{self, Flow, Subject};
use super::{Estate, Finding, Mapping, Object, complexity, data, graphs, likeness};
use crate::diagnostic::Place;
use crate::lineage::Lineage;
use crate::plan::normal::{self, Shape};
use crate::plan::{self, SessionCall};
use crate::repository::{self, Class, Listed};

#[derive(Default)]
pub struct Study {
    pub design: Option<Design>,
    pub sessions: Vec<(usize, Object)>,
    /// The commands of sources and targets, each with its session, its owner and its place.
    pub commands: Vec<(usize, String, String, Place)>,
    pub uses: Vec<data::Use>,
    pub findings: Vec<Finding>,
}

pub struct Design {
    pub mapping: Mapping,
    pub graph: String,
    pub prints: likeness::Prints,
}

/// A mapping is checked as each of its sessions binds it, or alone if it has none.
pub fn study(
    estate: &Estate<'_>,
    number: usize,
    listed: Option<&Listed<'_>>,
    calls: &[(usize, &SessionCall<'_>)],
) -> Study {
    let bind = |call: &SessionCall<'_>| plan::bind(estate.repository, call, estate.settings, &estate.start);
    let mut study = Study::default();
    let mut plans = Vec::new();
    for &(session, call) in calls {
        let mut plan = bind(call);
        study
            .sessions
            .push((session, Object::new(&call.folder, &call.name, &call.place, std::mem::take(&mut plan.problems))));
        for node in plan.live_nodes() {
            let owned = |(line, _): (&str, _)| {
                (session, line.into(), format!("{}.{}", call.name, node.name), call.place.clone())
            };
            study.commands.extend(node.transformation.needs().commands.into_iter().map(owned));
        }
        plans.push((plan, true));
    }
    let Some((listed, definition)) = listed.and_then(|it| Some((it, it.get::<repository::Mapping>()?))) else {
        return study;
    };
    let header = listed.header;
    let mut alone = bind(&SessionCall::alone(definition));
    let object = Object::new(&header.folder, &header.name, &header.xml.place(), std::mem::take(&mut alone.problems));
    plans.extend(plans.is_empty().then_some((alone, false)));

    let normal = normal::Subject::new(*listed).plan(estate.repository);
    let lineage = Lineage::new(&normal);
    let design = rules::Design::new(&lineage);
    let subject = Subject { folder: &header.folder, name: &header.name, mapping: Some(number), workflow: None };
    let mut seen = hashbrown::HashSet::new();
    for (plan, session) in &plans {
        let findings = rules::check_flow(&Flow::new(plan, *session, &design, &estate.keys), &subject);
        study.findings.extend(findings.filter(|it| seen.insert((it.place.clone(), it.message.clone()))));
        data::of_plan(plan, &mut study.uses);
    }
    let count = |class| normal.nodes.iter().filter(|it| it.class() == class).count();
    let is_transformation =
        |it: &&normal::Node| matches!(it.shape, Shape::Transformation(_) | Shape::Missing(Class::Transformation));
    let complexity = complexity::score(&normal);
    let mapping = Mapping {
        object,
        valid: definition.valid,
        sources: count(Class::Source),
        targets: count(Class::Target),
        transformations: normal.nodes.iter().filter(is_transformation).count(),
        complexity,
        band: complexity::band(complexity),
        wave: 0,
        sessions: calls.iter().map(|it| it.0).collect(),
    };
    study.design = Some(Design { mapping, graph: graphs::mapping(&lineage), prints: likeness::prints(&normal) });
    study
}
