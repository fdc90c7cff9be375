//! Sessions, and the overrides that a task instance lays over one.

use super::task::assignments;
use super::{Assignment, Choice, Class, FlatFile, Header, Import, Key, Moment, ObjectKind, Properties};
use super::{Store, Task, same_name};
use crate::export::{Xml, mirror};

#[derive(Clone, Debug)]
pub struct Session {
    pub header: Header,
    pub mapping: Key,
    /// `None` is Binary.
    pub sort_order: Option<String>,
    pub settings: SessionSettings,
}

/// A session configuration object.
#[derive(Clone, Debug)]
pub struct Config {
    pub header: Header,
    pub properties: Properties,
}

/// All that a session, or a task instance of one, sets.
#[derive(Clone, Debug, Default)]
pub struct SessionSettings {
    pub config: Option<Key>,
    /// The session's own options, and its overrides of the configuration object's.
    pub properties: Properties,
    pub instances: Vec<InstanceSettings>,
    pub components: Vec<Component>,
}

/// What a session sets for one instance of its mapping.
#[derive(Clone, Debug)]
pub struct InstanceSettings {
    /// `mapplet.instance` inside a mapplet.
    pub name: String,
    pub class: Class,
    /// Overrides of the instance's options, and the options of its reader or writer.
    pub properties: Properties,
    pub flat_file: Option<FlatFile>,
    pub partitions: usize,
    /// The reader or writer that the session picked, and PowerCenter's name for it.
    pub driver: Option<(Store, String)>,
    pub connections: Vec<Connection>,
}

#[derive(Clone, Debug)]
pub struct Connection {
    /// Which of a reader's or writer's connections this is.
    pub slot: String,
    /// Its name, or a variable such as `$Source`. Empty if none is chosen.
    pub name: String,
    pub kind: String,
    pub subtype: String,
    pub properties: Properties,
}

/// Something that a session does before or after it moves rows.
#[derive(Clone, Debug)]
pub struct Component {
    /// PowerCenter's name for it.
    pub kind: String,
    /// `None` for a kind that is not known.
    pub moment: Option<Moment>,
    pub action: Action,
    pub xml: Xml,
}

#[derive(Clone, Debug)]
pub enum Action {
    Assign(Vec<Assignment>),
    Task(Task),
    ReusableTask(Key),
}

impl Session {
    pub(super) fn import(import: Import, session: &mirror::Session) -> Self {
        // A mapping in another folder is named `FOLDER:NAME`.
        let (folder, mapping) = session.mappingname.split_once(':').unwrap_or((import.folder, session.mappingname));
        Self {
            header: import.header(session.name, session.index),
            mapping: Key::new(ObjectKind::Mapping, folder, mapping),
            sort_order: session.sortorder.filter(|order| !order.eq_ignore_ascii_case("Binary")).map(Into::into),
            settings: SessionSettings::import(import, session),
        }
    }

    pub fn references(&self) -> Vec<Key> {
        [self.settings.references(), vec![self.mapping.clone()]].concat()
    }
}

impl SessionSettings {
    pub fn references(&self) -> Vec<Key> {
        let tasks = self.components.iter().filter_map(|component| match &component.action {
            Action::ReusableTask(key) => Some(key),
            _ => None,
        });
        tasks.chain(&self.config).cloned().collect()
    }

    pub(super) fn import(import: Import, session: &mirror::Session) -> Self {
        let properties = |pairs| Properties::import(import, pairs);
        let mut settings = Self { properties: properties(&session.attributes), ..Self::default() };
        for config in &session.config {
            settings.config = Some(Key::new(ObjectKind::Config, import.folder, config.refobjectname));
            settings.properties.0.extend(properties(&config.attributes).0);
        }
        for it in &session.instances {
            let instance = settings.entry(it.sinstancename, Class::of(it.transformationtype));
            instance.properties.0.extend(properties(&it.attributes).0);
            instance.flat_file = FlatFile::import(import, &it.flat_file);
            instance.partitions = it.partitions.len();
            for partition in &it.partitions {
                let own = Properties::import_for(Some(partition.name), import, &partition.attributes);
                instance.properties.0.extend(own.0);
            }
        }
        for it in &session.extensions {
            let instance = settings.entry(it.sinstancename, Class::of(it.transformationtype));
            instance.properties.0.extend(properties(&it.attributes).0);
            instance.driver = driver(it.subtype).map(|store| (store, it.subtype.into()));
            instance.connections.extend(it.connections.iter().map(|it| Connection {
                slot: it.cnxrefname.into(),
                name: if it.connectionname.is_empty() { it.variable } else { it.connectionname }.into(),
                kind: it.connectiontype.into(),
                subtype: it.connectionsubtype.into(),
                properties: properties(&it.attributes),
            }));
        }
        settings.components = session.components.iter().map(|it| component(import, it)).collect();
        settings
    }

    pub fn instance(&self, name: &str, class: Class) -> Option<&InstanceSettings> {
        self.instances.iter().find(|it| it.class == class && same_name(&it.name, name))
    }

    fn entry(&mut self, name: &str, class: Class) -> &mut InstanceSettings {
        let known = self.instances.iter().position(|it| it.class == class && same_name(&it.name, name));
        let index = known.unwrap_or_else(|| {
            self.instances.push(InstanceSettings {
                name: name.into(),
                class,
                properties: Properties::default(),
                flat_file: None,
                partitions: 0,
                driver: None,
                connections: Vec::new(),
            });
            self.instances.len() - 1
        });
        &mut self.instances[index]
    }

    /// Lays a task instance's partial settings over these, attribute by attribute.
    pub fn overlay(&mut self, overrides: &Self) {
        self.config = overrides.config.clone().or(self.config.take());
        self.properties.overlay(&overrides.properties);
        for given in &overrides.instances {
            let instance = self.entry(&given.name, given.class);
            instance.properties.overlay(&given.properties);
            instance.flat_file = given.flat_file.clone().or(instance.flat_file.take());
            instance.driver = given.driver.clone().or(instance.driver.take());
            instance.partitions = instance.partitions.max(given.partitions);
            instance.connections.retain(|old| given.connections.iter().all(|new| new.slot != old.slot));
            instance.connections.extend_from_slice(&given.connections);
        }
        self.components.retain(|old| overrides.components.iter().all(|new| new.kind != old.kind));
        self.components.extend_from_slice(&overrides.components);
    }
}

fn driver(subtype: &str) -> Option<Store> {
    Some(match subtype {
        "" => return None,
        "File Reader" | "File Writer" | "Flat File Lookup" => Store::FlatFile,
        "Relational Reader" | "Relational Writer" | "Relational Lookup" => Store::Database,
        "XML Reader" | "XML Writer" => Store::Xml,
        _ if subtype.contains("VSAM") || subtype.contains("Sequential") => Store::Mainframe,
        _ => Store::Application,
    })
}

fn component(import: Import, it: &mirror::Component) -> Component {
    let action = match it.tasks.first() {
        // The task beside the assignments is a dummy.
        _ if it.r#type.ends_with("variable assignment") => Action::Assign(assignments(&it.pairs)),
        Some(task) => Action::Task(Task::import(import, task)),
        None => Action::ReusableTask(Key::new(ObjectKind::Task, import.folder, it.refobjectname)),
    };
    Component { kind: it.r#type.into(), moment: Moment::from_word(it.r#type), action, xml: import.xml(it.index) }
}
