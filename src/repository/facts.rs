//! All that a definition's element says, known or not, as labelled values without the noise.

use std::sync::LazyLock;

use compact_str::{CompactString, format_compact};

use super::vocabulary::{self, COMPILED, HEADINGS, LAYOUT, Term};
use super::{Class, Column, Repository, Store, Table};
use crate::export::{Element, Xml};

/// The most that a change to a fact can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Note,
    Operational,
    Data,
    /// Nothing is known of it, so it counts wherever it is.
    Unknown,
}

/// The language of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Text,
    Expression,
    Sql,
}

#[derive(Clone, Debug)]
pub struct Fact {
    pub label: CompactString,
    pub value: CompactString,
    pub weight: Weight,
    pub code: Code,
    /// The value is the one that leaving it out would give.
    pub stock: bool,
}

impl Fact {
    pub fn new(label: impl Into<CompactString>, value: impl Into<CompactString>, weight: Weight) -> Self {
        let value = value.into();
        Self { label: label.into(), stock: value.is_empty(), value, weight, code: Code::Text }
    }

    fn known(term: Term, value: &str) -> Self {
        let value = if term.code == Code::Text { value } else { value.trim() };
        let stock = if value.is_empty() { term.stock.is_empty() } else { value == term.stock };
        Self {
            label: CompactString::const_new(term.label),
            value: value.into(),
            weight: term.weight,
            code: term.code,
            stock,
        }
    }
}

/// In the order of their labels.
#[derive(Clone, Debug, Default)]
pub struct Facts(pub Vec<Fact>);

/// Whether a child is a definition, a link or an override, which a plan places itself.
fn is_placed(parent: &str, child: &str) -> bool {
    match parent {
        "FOLDER" => {
            matches!(
                child,
                "SOURCE"
                    | "TARGET"
                    | "TRANSFORMATION"
                    | "MAPPING"
                    | "MAPPLET"
                    | "EXPRMACRO"
                    | "CONFIG"
                    | "TASK"
                    | "SESSION"
            ) || matches!(child, "WORKLET" | "WORKFLOW")
        }
        "POWERMART" | "REPOSITORY" => matches!(child, "REPOSITORY" | "FOLDER"),
        "SOURCE" | "TARGET" => matches!(child, "SOURCEFIELD" | "TARGETFIELD"),
        "TRANSFORMATION" => matches!(child, "TRANSFORMFIELD" | "GROUP"),
        "MAPPING" | "MAPPLET" => {
            matches!(child, "TRANSFORMATION" | "INSTANCE" | "CONNECTOR" | "TARGETLOADORDER" | "MAPPINGVARIABLE")
        }
        "SESSION" | "TASKINSTANCE" => matches!(child, "SESSTRANSFORMATIONINST" | "SESSIONEXTENSION"),
        "WORKFLOW" | "WORKLET" => {
            matches!(child, "TASK" | "SESSION" | "WORKLET" | "TASKINSTANCE" | "WORKFLOWLINK" | "WORKFLOWVARIABLE")
        }
        _ => false,
    }
}

fn get<'d>(element: Element<'d>, name: &str) -> &'d str {
    element.attributes().find(|attribute| attribute.0 == name).map_or("", |attribute| attribute.1)
}

impl Facts {
    pub fn of(xml: &Xml) -> Self {
        Self::read(xml.element(), false)
    }

    /// With the definitions inside it, for an element that has no place in a plan.
    pub fn whole(xml: &Xml) -> Self {
        Self::read(xml.element(), true)
    }

    pub fn get(&self, label: &str) -> Option<&Fact> {
        // A port has few, and their lengths alone tell most of them apart.
        if self.0.len() <= 16 {
            return self.0.iter().find(|fact| fact.label == label);
        }
        self.position(label).ok().map(|index| &self.0[index])
    }

    /// Empty if there is none.
    pub fn text(&self, label: &str) -> &str {
        self.get(label).map_or("", |fact| &fact.value)
    }

    /// Whether it departs from its stock value.
    pub fn is_set(&self, label: &str) -> bool {
        self.get(label).is_some_and(|fact| !fact.stock)
    }

    /// Those that depart from their stock values.
    pub fn stated(&self) -> impl Iterator<Item = &Fact> {
        self.0.iter().filter(|fact| !fact.stock)
    }

    fn position(&self, label: &str) -> Result<usize, usize> {
        // Labels part within their first letters, too soon for a call of `memcmp` to pay.
        self.0.binary_search_by(|it| it.label.bytes().cmp(label.bytes()))
    }

    /// Returns the fact that it replaces.
    pub fn set(&mut self, fact: Fact) -> Option<Fact> {
        match self.position(&fact.label) {
            Ok(index) => Some(std::mem::replace(&mut self.0[index], fact)),
            Err(index) => {
                self.0.insert(index, fact);
                None
            }
        }
    }

    pub fn remove(&mut self, label: &str) -> Option<Fact> {
        self.position(label).ok().map(|index| self.0.remove(index))
    }

    /// Keeps what it replaces as a note.
    pub fn add(&mut self, fact: Fact) {
        if let Some(old) = self.set(fact).filter(|old| !old.stock && old.value != self.text(&old.label)) {
            let weight = if old.weight == Weight::Unknown { old.weight } else { Weight::Note };
            self.add(Fact { label: format_compact!("overridden {}", old.label), weight, ..old });
        }
    }

    /// Lays `stronger` over these. A file format is replaced whole.
    pub fn overlay(&mut self, stronger: Self) {
        if stronger.0.iter().any(|fact| fact.label.starts_with("file ")) {
            self.0.retain(|fact| !fact.label.starts_with("file ") || stronger.get(&fact.label).is_some());
        }
        stronger.0.into_iter().for_each(|fact| self.add(fact));
    }

    pub fn under(&mut self, heading: &str, inner: Self) {
        for fact in inner.0 {
            self.add(Fact { label: format!("{heading} {}", fact.label).trim().into(), ..fact });
        }
    }

    /// Lowers every known fact to at most `weight`.
    pub fn at_most(mut self, weight: Weight) -> Self {
        self.0
            .iter_mut()
            .filter(|fact| fact.weight != Weight::Unknown)
            .for_each(|fact| fact.weight = fact.weight.min(weight));
        self
    }

    fn read(element: Element, whole: bool) -> Self {
        let (mut facts, tag) = (Self::default(), element.name());
        // Nothing is laid under a field's facts, so an empty one need not be kept.
        let is_field = matches!(tag, "TRANSFORMFIELD" | "SOURCEFIELD" | "TARGETFIELD");
        facts.0.reserve_exact(if is_field { 8 } else { 0 });
        let terms = vocabulary::Attributes::of(tag);
        for (name, value) in element.attributes() {
            match terms.term(name) {
                Some(Some(term)) if is_field && value.is_empty() && term.stock.is_empty() => {}
                Some(Some(term)) => facts.add(Fact::known(term, value)),
                Some(None) if !whole || vocabulary::NOISE.contains(&name) => {}
                Some(None) => facts.add(Fact::new(name, value, Weight::Data)),
                None => facts.add(Fact::new(name, value, Weight::Unknown)),
            }
        }
        let mut steps = Vec::new();
        let mut repeats = hashbrown::HashMap::<String, usize>::new();
        for child in element.children().filter(|child| whole || !is_placed(tag, child.name())) {
            match child.name() {
                "ATTRIBUTE" | "TABLEATTRIBUTE" | "FIELDATTRIBUTE" => facts.option(child),
                "VALUEPAIR" => steps.push(child),
                "METADATAEXTENSION" if COMPILED.contains(&get(child, "NAME")) => {}
                _ => facts.child(child, whole, &mut repeats),
            }
        }
        steps.sort_by_key(|&step| get(step, "EXECORDER").trim().parse::<i64>().unwrap_or(0));
        for (index, step) in steps.into_iter().enumerate() {
            facts.step(step, index + 1, tag == "TASK" && get(element, "TYPE") == "Command");
        }
        if tag == "TRANSFORMATION" && facts.get("template").is_none() {
            facts.remove("type");
        }
        facts
    }

    fn option(&mut self, element: Element) {
        let (name, value, partition) = (get(element, "NAME"), get(element, "VALUE"), get(element, "PARTITIONNAME"));
        let mut fact = match vocabulary::option(name) {
            Some(term) => Fact::known(term, value),
            None => Fact { stock: false, ..Fact::new(name, value, Weight::Unknown) },
        };
        if !partition.is_empty() {
            fact = Fact { label: format_compact!("{} in {partition}", fact.label), stock: false, ..fact };
        }
        if element.attributes().any(|it| !matches!(it.0, "NAME" | "VALUE")) || element.children().next().is_some() {
            let mut rest = Self::read(element, false);
            rest.0.retain(|fact| !matches!(fact.label.as_str(), "value" | "PARTITIONNAME"));
            self.under(&fact.label, rest);
        }
        self.add(fact);
    }

    fn step(&mut self, element: Element, number: usize, is_command: bool) {
        let (mut rest, name) = (Self::read(element, false), get(element, "NAME"));
        let value = rest.remove("value").map(|fact| fact.value).unwrap_or_default();
        if is_command {
            self.add(Fact::new(format!("command {number}"), value, Weight::Operational));
            rest.add(Fact::new("name", name, Weight::Note));
            self.under(&format!("command {number}"), rest);
        } else {
            let label = format!("assignment {number} to {}", name.to_uppercase());
            self.add(Fact { code: Code::Expression, stock: false, ..Fact::new(&label, value, Weight::Data) });
            self.under(&label, rest);
        }
    }

    fn child(&mut self, child: Element, whole: bool, repeats: &mut hashbrown::HashMap<String, usize>) {
        let (tag, name) = (child.name(), get(child, "NAME"));
        let mut inner = Self::read(child, whole);
        let known = HEADINGS.iter().find(|heading| heading.0 == tag).map(|heading| heading.1);
        let mut heading = format!("{} {name}", known.unwrap_or(tag)).trim().to_owned();
        match tag {
            "ERPINFO" if inner.0.is_empty() => return,
            // A plan shows these as links, so only what else they say is a fact.
            "FIELDDEPENDENCY" | "ASSOCIATED_SOURCE_INSTANCE" if !whole => return self.under(&heading, inner),
            "XMLINFO" if inner.stated().next().is_some() => heading = "XML".into(),
            "XMLTEXT" if inner.is_set("document") => {
                heading = inner.remove("type").map(|it| it.value.into()).unwrap_or_default();
            }
            "SESSIONCOMPONENT" => heading = get(child, "TYPE").into(),
            // A session's own task is known by the moment at which it runs.
            "TASK" if !whole => {
                inner.add(Fact::new("task", name, Weight::Note));
                inner.add(Fact::new("task type", get(child, "TYPE"), Weight::Operational));
                heading.clear();
            }
            "SCHEDULER" if !whole && get(child, "REUSABLE") != "YES" => {
                inner.add(Fact { stock: name == "Scheduler", ..Fact::new("name", name, Weight::Note) });
                heading = "schedule".into();
            }
            "CONNECTIONREFERENCE" if get(child, "CNXREFNAME") != "DB Connection" => {
                let slot = get(child, "CNXREFNAME");
                inner.add(Fact { stock: slot == "Connection", ..Fact::new("", "present", Weight::Operational) });
                heading = format!("connection ({slot})");
            }
            // These override the configuration object's options of the same names.
            "CONFIGREFERENCE" => {
                let object = inner.remove("object").map(|fact| fact.value).unwrap_or_default();
                let stock = object == "default_session_config";
                inner.add(Fact { stock, ..Fact::new("configuration", object, Weight::Operational) });
                heading.clear();
            }
            "SHORTCUT" => inner = inner.at_most(Weight::Note),
            "SOURCEFIELD" => {
                let position = repeats.entry(tag.into()).or_default();
                *position += 1;
                inner.add(Fact::new("position", format!("{position} ({})", get(child, "FIELDNUMBER")), Weight::Data));
            }
            "SESSTRANSFORMATIONGROUP" => {
                heading = format!("{heading} {}", get(child, "GROUP"));
                inner = inner.at_most(Weight::Operational);
            }
            "PARTITION" => inner.add(Fact { stock: name == "Partition #1", ..Fact::new("", "present", Weight::Data) }),
            _ if known.is_none() || inner.stated().next().is_none() && !name.is_empty() => {
                inner.add(Fact::new("", "present", Weight::Unknown));
            }
            _ => {}
        }
        let count = repeats.entry(heading.clone()).or_default();
        *count += 1;
        self.under(&if *count > 1 { format!("{heading} #{count}") } else { heading }, inner);
    }

    /// What a session, or a task instance of one, sets for each instance of its mapping.
    pub fn by_instance(xml: &Xml) -> Vec<(&str, Class, Self)> {
        let of = |tag: &'static str| xml.element().children().filter(move |child| child.name() == tag);
        let read = |child| {
            let mut facts = Self::read(child, false);
            let driver = facts.text("driver").to_owned();
            for fact in facts.0.iter_mut() {
                fact.stock |= match fact.label.as_str() {
                    "driver name" => fact.value == driver,
                    "driver role" => driver.to_uppercase().ends_with(fact.value.trim_end_matches("EXTENSION")),
                    _ => false,
                };
            }
            (get(child, "SINSTANCENAME"), Class::of(get(child, "TRANSFORMATIONTYPE")), facts)
        };
        of("SESSTRANSFORMATIONINST").chain(of("SESSIONEXTENSION")).map(read).collect()
    }

    /// What a mapping's target load order says of each target besides its place.
    pub fn by_target(xml: &Xml) -> Vec<(&str, Self)> {
        let entries = xml.element().children().filter(|child| child.name() == "TARGETLOADORDER");
        entries.map(|entry| (get(entry, "TARGETINSTANCE"), Self::read(entry, false))).collect()
    }

    /// A table's own facts, and those of the groups of a COBOL layout.
    pub fn of_table(table: &Table) -> Self {
        let mut facts = Self::of(&table.header.xml);
        let is_group =
            |field: &Element| field.name() == "SOURCEFIELD" && field.children().any(|it| it.name() == "SOURCEFIELD");
        let mut repeats = hashbrown::HashMap::new();
        table
            .header
            .xml
            .element()
            .children()
            .filter(is_group)
            .for_each(|group| facts.child(group, false, &mut repeats));
        facts
    }

    /// `fixed` is whether its file is read as fixed-width records.
    pub fn of_column(table: &Table, column: &Column, fixed: bool) -> Self {
        let mut facts = Self::of(&column.xml);
        if matches!(table.store, Store::Database | Store::FlatFile) && !fixed {
            static LABELS: LazyLock<Vec<&str>> = LazyLock::new(|| {
                LAYOUT.iter().filter_map(|name| Some(vocabulary::Attributes::of("").term(name)??.label)).collect()
            });
            facts.0.retain(|fact| !LABELS.contains(&fact.label.as_str()));
        }
        facts
    }
}

impl Repository {
    /// Each folder's name, and what its exports say outside any object.
    pub fn folders(&self) -> Vec<(String, Facts)> {
        let mut folders = std::collections::BTreeMap::<String, Facts>::new();
        for root in self.documents.iter().map(|document| document.root()) {
            for repository in root.children().filter(|child| child.name() == "REPOSITORY") {
                for folder in repository.children().filter(|child| child.name() == "FOLDER") {
                    let facts = folders.entry(get(folder, "NAME").into()).or_default();
                    [root, repository, folder].into_iter().for_each(|it| facts.overlay(Facts::read(it, false)));
                }
            }
        }
        folders.into_iter().collect()
    }
}
