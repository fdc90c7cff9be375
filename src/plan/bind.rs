//! Binds a session to parameters and settings.

use std::str::FromStr;

use petgraph::graph::{DiGraph, NodeIndex};

use super::outline::{Outline, Part, Wire};
use super::parameters::{self, UNBOUND, Values};
use super::{
    Arguments, Commit, ErrorLog, FileName, Node, Plan, SessionCall, SessionOptions, Transformation, links, liveness,
};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{Language, RowType};
use crate::repository::{Class, ErrorLogType, Properties, Property, Repository, SourceRows, TransformationKind};
use crate::settings::{FileFormat, FileOptions, Parameters, Settings};
use crate::value::Date;
use crate::value::date_format::DateFormat;

/// What is known when a session starts.
#[derive(Clone, Debug, Default)]
pub struct Start {
    /// From the parameter file and the pre-session assignment, and any `$PM` value of the run. `--param` is laid
    /// over them.
    pub parameters: Parameters,
    /// The mapping variables' values from the last successful run, by [`MappingVariable::name`](super::MappingVariable).
    pub saved: Parameters,
    pub workflow: Option<String>,
    pub session_time: Date,
    pub workflow_time: Date,
}

impl Start {
    /// With no parameters.
    pub fn at(now: Date) -> Self {
        Self { session_time: now, workflow_time: now, ..Self::default() }
    }
}

/// A problem that counts only if its node, or its port, is live.
pub(super) struct Finding {
    pub node: usize,
    pub port: Option<usize>,
    pub problem: Diagnostic,
}

pub(super) struct Binder<'b> {
    pub repository: &'b Repository,
    pub call: &'b SessionCall<'b>,
    pub settings: &'b Settings,
    pub start: &'b Start,
    pub outline: &'b Outline<'b>,
    pub language: Language,
    pub values: Values,
    /// By part.
    links: Vec<Links>,
}

/// How one part is linked.
pub(super) struct Links {
    /// Any link touches it.
    pub connected: bool,
    /// For each port, the part and port that feed it.
    pub senders: Vec<Option<(usize, usize)>>,
    /// For each port, whether a link leaves it.
    pub onward: Vec<bool>,
}

impl Links {
    fn of(outline: &Outline) -> Vec<Self> {
        let unlinked = |ports| Self { connected: false, senders: vec![None; ports], onward: vec![false; ports] };
        let mut all: Vec<_> = outline.parts.iter().map(|part| unlinked(part.ports.len())).collect();
        for &Wire { from, to, .. } in &outline.wires {
            (all[from.0].connected, all[to.0].connected, all[from.0].onward[from.1]) = (true, true, true);
            all[to.0].senders[to.1].get_or_insert(from);
        }
        all
    }
}

/// One part on its way to being a node.
#[derive(Clone, Copy)]
pub(super) struct Site<'b> {
    pub binder: &'b Binder<'b>,
    pub index: usize,
    pub part: &'b Part<'b>,
}

impl<'b> Site<'b> {
    pub fn links(self) -> &'b Links {
        &self.binder.links[self.index]
    }

    pub fn expand(self, text: &str) -> String {
        self.binder.values.expand(self.binder.outline, self.part.body, text)
    }

    pub fn number<T: FromStr>(self, property: Property) -> Result<T> {
        number(&self.part.properties, property, |text| self.expand(text))
    }

    pub fn flag(self, property: Property) -> Result<bool> {
        self.part.properties.flag(property)
    }

    pub fn finding(self, port: Option<usize>, mut problem: Diagnostic) -> Finding {
        let part = self.part;
        let owner = port.map_or_else(|| part.name.clone(), |port| format!("{}.{}", part.name, part.ports[port].name));
        problem.message = format!("{owner}: {}", problem.message);
        let xml = port.and_then(|port| part.declared().get(port)).map_or(part.xml(), |port| &port.xml);
        Finding { node: self.index, port, problem: problem.at(&xml.place()) }
    }
}

fn number<T: FromStr>(properties: &Properties, property: Property, expand: impl Fn(&str) -> String) -> Result<T> {
    let text = expand(properties.word(property));
    text.trim().parse().map_err(|_| {
        let problem = properties.invalid(property, "a whole number in range");
        if text.contains('$') { Diagnostic { code: UNBOUND, ..problem } } else { problem }
    })
}

/// Always gives a plan. It can run if it lists no problem.
pub fn bind(repository: &Repository, call: &SessionCall, settings: &Settings, start: &Start) -> Plan {
    bind_with(repository, call, settings, start, false).0
}

/// For a translation: the parameters that are data stay open, so that it can be given them when it runs.
pub fn bind_openly(
    repository: &Repository,
    call: &SessionCall,
    settings: &Settings,
    start: &Start,
) -> (Plan, Arguments) {
    bind_with(repository, call, settings, start, true)
}

fn bind_with(
    repository: &Repository,
    call: &SessionCall,
    settings: &Settings,
    start: &Start,
    open: bool,
) -> (Plan, Arguments) {
    let mut outline = Outline::new(repository, call, settings);
    let mut problems = call.problems.clone();
    problems.append(&mut outline.problems);
    let given = parameters::given(call, &outline, settings, start);
    let language = language(&call.settings.properties, &given, settings, start, &mut problems);
    let mut values = Values::new(given, &outline, start, &language, &mut problems);
    values.arguments = open.then(Default::default);
    let links = Links::of(&outline);
    let binder = Binder { repository, call, settings, start, outline: &outline, language, values, links };

    let mut findings = Vec::new();
    let mut graph = DiGraph::with_capacity(outline.parts.len(), outline.wires.len());
    for site in binder.sites() {
        let ports = site.ports(&mut findings);
        let transformation = site.transformation(&mut findings);
        graph.add_node(Node {
            name: site.part.name.clone(),
            place: site.part.xml().place(),
            ports,
            transformation,
            live: false,
        });
    }
    links::connect(&binder, &mut graph, &mut findings);
    // What is missing from the graph would make the rest look unconnected.
    let complete = problems.len() == call.problems.len();
    problems.extend(links::check_flow(&binder, &graph, complete, &mut findings).err());
    problems.extend(liveness::sift(&binder, &mut graph, findings));
    let load_order = binder.load_order(&graph);
    if let Some(mapping) = call.mapping.filter(|_| complete && load_order.is_empty()) {
        problems.push(Diagnostic::new("unconnected", "the mapping has no target").at(&mapping.header.xml.place()));
    }
    if graph.node_weights().any(
        |it| matches!(&it.transformation, Transformation::Target(it) if matches!(it.writer, super::Writer::File(_))),
    ) {
        let (code, what) = ("unsupported-rollback-on-errors", "rolling a file's transactions back on errors");
        problems.extend(super::session::refusal(&call.settings.properties, Property::RollbackOnErrors, code, what));
    }
    let options = binder.options().unwrap_or_else(|problem| {
        problems.push(problem);
        SessionOptions::default()
    });
    let plan = Plan {
        folder: call.folder.clone(),
        mapping: call
            .mapping
            .map(|it| &it.header.name)
            .or(call.session.map(|it| &it.mapping.name))
            .cloned()
            .unwrap_or_default(),
        session: call.name.clone(),
        language: binder.language,
        options,
        graph,
        load_order,
        variables: binder.values.variables,
        parameters: binder.values.text,
        parameter_names: binder.values.names.into_inner(),
        problems,
    };
    (plan, binder.values.arguments.unwrap_or_default().into_inner())
}

fn language(
    properties: &Properties,
    given: &Parameters,
    settings: &Settings,
    start: &Start,
    problems: &mut Vec<Diagnostic>,
) -> Language {
    let mut date_format = given.expand(properties.word(Property::SessionDateFormat));
    if DateFormat::compile(&date_format).is_err() {
        problems.push(properties.invalid(Property::SessionDateFormat, "a date format"));
        date_format = Properties::default().word(Property::SessionDateFormat).into();
    }
    Language {
        high_precision: properties
            .flag(Property::HighPrecision)
            .map_err(|problem| problems.push(problem))
            .unwrap_or(false),
        date_format,
        service: settings.service.clone(),
        seed: start.session_time.and_utc().timestamp_micros().cast_unsigned(),
    }
}

impl Binder<'_> {
    pub fn site(&self, index: usize) -> Site<'_> {
        Site { binder: self, index, part: &self.outline.parts[index] }
    }

    pub fn sites(&self) -> impl Iterator<Item = Site<'_>> {
        (0..self.outline.parts.len()).map(|index| self.site(index))
    }

    /// Targets that the export does not list come last.
    fn load_order(&self, graph: &DiGraph<Node, super::Link>) -> Vec<NodeIndex> {
        let names = self.call.mapping.iter().flat_map(|mapping| &mapping.load_order);
        let listed: Vec<_> = names.filter_map(|name| self.outline.part(0, Class::Target, name)).collect();
        let is_target = |&node: &NodeIndex| matches!(graph[node].transformation, Transformation::Target(_));
        let mut targets: Vec<_> = graph.node_indices().filter(is_target).collect();
        targets
            .sort_by_cached_key(|target| listed.iter().position(|&part| part == target.index()).unwrap_or(usize::MAX));
        targets
    }

    /// The row error log, and whether tracing is verbose. `--set` on any instance turns either on for the session.
    fn error_logging(&self) -> Result<(Option<ErrorLog>, bool)> {
        let properties = &self.call.settings.properties;
        let verbose =
            |properties: &Properties, property| properties.word(property).eq_ignore_ascii_case("Verbose Data");
        let kind = properties.choice::<ErrorLogType>(Property::ErrorLogType)?;
        let mut options = FileOptions {
            error_log: (kind == ErrorLogType::File).then(|| properties.word(Property::ErrorLogFile).into()),
            verbose: match properties.changed(Property::OverrideTracing) {
                Some(_) => verbose(properties, Property::OverrideTracing),
                None => self.outline.parts.iter().any(|part| verbose(&part.properties, Property::TracingLevel)),
            },
            ..FileOptions::default()
        };
        self.sites().for_each(|site| site.set(&mut FileFormat::default(), &mut options));
        if kind == ErrorLogType::Database && options.error_log.is_none() {
            return Err(Diagnostic::new("unsupported-row-error-log", "row errors cannot be logged to tables")
                .at(&self.call.place)
                .remedy("log them to a file with --set INSTANCE.error-log=PMError.log"));
        }
        let expand = |text: &str| self.values.expand(self.outline, 0, text);
        let log = |name: String| {
            Ok(ErrorLog {
                file: FileName { directory: expand(properties.text(Property::ErrorLogDirectory)), name: expand(&name) },
                row_data: properties.flag(Property::LogRowData)?,
                source_row_data: properties.flag(Property::LogSourceRowData)?,
                delimiter: properties.word(Property::DataColumnDelimiter).into(),
            })
        };
        Ok((options.error_log.map(log).transpose()?, options.verbose))
    }

    fn options(&self) -> Result<SessionOptions> {
        let properties = &self.call.settings.properties;
        let expand = |text: &str| self.values.expand(self.outline, 0, text);
        let has_strategy =
            || self.outline.parts.iter().any(|part| part.kind() == Some(TransformationKind::UpdateStrategy));
        let log_file = properties.text(Property::SessionLogFile);
        let (error_log, verbose) = self.error_logging()?;
        Ok(SessionOptions {
            error_log,
            verbose,
            treat_source_rows_as: match properties.choice(Property::TreatSourceRowsAs)? {
                _ if properties.get(Property::TreatSourceRowsAs).is_none() && has_strategy() => None,
                SourceRows::Insert => Some(RowType::Insert),
                SourceRows::Update => Some(RowType::Update),
                SourceRows::Delete => Some(RowType::Delete),
                SourceRows::DataDriven => None,
            },
            incremental_aggregation: properties.flag(Property::IncrementalAggregation)?,
            reinitialize_aggregates: properties.flag(Property::ReinitializeAggregates)?,
            stop_on_errors: number(properties, Property::StopOnErrors, expand)?,
            log_file_name: if log_file.is_empty() { format!("{}.log", self.call.name) } else { expand(log_file) },
            commit: Commit {
                kind: properties.choice(Property::CommitType)?,
                interval: number(properties, Property::CommitInterval, expand)?,
                on_end_of_file: properties.flag(Property::CommitOnEndOfFile)?,
                rollback_on_errors: properties.flag(Property::RollbackOnErrors)?,
            },
            continue_on_sql_error: properties.choice::<crate::repository::OnError>(Property::OnSqlError)?
                == crate::repository::OnError::Continue,
        })
    }
}
