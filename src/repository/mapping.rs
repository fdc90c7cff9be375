//! Mappings, mapplets and user-defined functions.

use super::datatype::{or_string, port_type};
use super::{Choice, Header, Import, Key, ObjectKind, Properties, Transformation, VariableAggregation};
use super::{TransformationKind, same_name};
use crate::export::{Xml, mirror};
use crate::value::PortType;

/// A mapping or a mapplet.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub header: Header,
    pub valid: bool,
    pub transformations: Vec<Transformation>,
    pub instances: Vec<Instance>,
    pub connectors: Vec<Connector>,
    /// Target instances, in target load order.
    pub load_order: Vec<String>,
    pub variables: Vec<Variable>,
}

/// Instances of different classes may share a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Source,
    Target,
    Transformation,
    Mapplet,
}

impl Class {
    pub(super) fn of(transformation_type: &str) -> Self {
        match transformation_type {
            "Source Definition" | "SOURCE" => Self::Source,
            "Target Definition" | "TARGET" => Self::Target,
            "Mapplet" | "MAPPLET" => Self::Mapplet,
            _ => Self::Transformation,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Instance {
    pub name: String,
    pub class: Class,
    pub definition: Key,
    /// Its definition is the folder's, though the mapping may have one of the same name.
    pub reusable: bool,
    /// A qualifier's source instances.
    pub sources: Vec<String>,
    pub properties: Properties,
    pub xml: Xml,
}

#[derive(Clone, Debug)]
pub struct Connector {
    pub from: PortName,
    pub to: PortName,
    pub xml: Xml,
}

#[derive(Clone, Debug)]
pub struct PortName {
    pub instance: String,
    pub class: Class,
    pub port: String,
}

/// A parameter or variable of a mapping, a mapplet, a workflow or a worklet.
#[derive(Clone, Debug)]
pub struct Variable {
    /// With its `$$`.
    pub name: String,
    pub ty: PortType,
    pub default: String,
    /// A workflow variable's default is NULL.
    pub default_is_null: bool,
    /// Constant during a run.
    pub is_parameter: bool,
    /// Its value is parsed as an expression.
    pub is_expression: bool,
    pub aggregation: VariableAggregation,
    /// A workflow variable keeps its value between runs.
    pub persistent: bool,
    pub xml: Xml,
}

/// A `:UDF`.
#[derive(Clone, Debug)]
pub struct Function {
    pub header: Header,
    pub parameters: Vec<(String, PortType)>,
    pub body: String,
}

impl Mapping {
    pub(super) fn import(import: Import, mapping: &mirror::Mapping) -> Self {
        let mut load_order: Vec<_> = mapping.load_order.iter().collect();
        load_order.sort_by_key(|entry| entry.order);
        let end = |instance: &str, class: &str, port: &str| PortName {
            instance: instance.into(),
            class: Class::of(class),
            port: port.into(),
        };
        let connector = |it: &mirror::Connector<'_>| Connector {
            from: end(it.frominstance, it.frominstancetype, it.fromfield),
            to: end(it.toinstance, it.toinstancetype, it.tofield),
            xml: import.xml(it.index),
        };
        Self {
            header: import.header(mapping.name, mapping.index),
            valid: mapping.isvalid.unwrap_or(true),
            transformations: mapping.transformations.iter().map(|it| Transformation::import(import, it)).collect(),
            instances: mapping.instances.iter().map(|it| instance(import, it)).collect(),
            connectors: mapping.connectors.iter().map(connector).collect(),
            load_order: load_order.iter().map(|entry| entry.targetinstance.into()).collect(),
            variables: Variable::import_all(import, &mapping.variables),
        }
    }

    /// The definition of a non-reusable transformation.
    pub fn own_transformation(&self, instance: &Instance) -> Option<&Transformation> {
        let inner = self.transformations.iter().filter(|it| it.kind != TransformationKind::MappletInterface);
        inner.filter(|_| !instance.reusable).find(|it| same_name(&it.header.name, &instance.definition.name))
    }

    /// The objects of the folder that it uses.
    pub fn references(&self) -> Vec<Key> {
        let shared = self
            .instances
            .iter()
            .filter(|it| it.class != Class::Transformation || self.own_transformation(it).is_none());
        shared.map(|it| it.definition.clone()).collect()
    }

    pub fn interface(&self) -> Option<&Transformation> {
        self.transformations.iter().find(|it| it.kind == TransformationKind::MappletInterface)
    }
}

fn instance(import: Import, it: &mirror::Instance) -> Instance {
    let class = Class::of(if it.r#type.is_empty() { it.transformation_type } else { it.r#type });
    let kind = match class {
        Class::Source => ObjectKind::Source,
        Class::Target => ObjectKind::Target,
        Class::Transformation => ObjectKind::Transformation,
        Class::Mapplet => ObjectKind::Mapplet,
    };
    Instance {
        name: it.name.into(),
        class,
        definition: Key::new(kind, import.folder, it.transformation_name).in_database(it.dbdname),
        reusable: it.reusable.unwrap_or(false),
        sources: it.sources.iter().map(|source| source.name.into()).collect(),
        properties: Properties::import(import, &it.attributes),
        xml: import.xml(it.index),
    }
}

impl Variable {
    /// Leaves out the declarations of built-ins.
    pub(super) fn import_all(import: Import, variables: &[mirror::Variable]) -> Vec<Self> {
        let variable = |it: &mirror::Variable| Self {
            name: it.name.into(),
            ty: or_string(port_type(it.datatype, it.precision, it.scale), it.precision),
            default: it.defaultvalue.into(),
            default_is_null: it.isnull,
            is_parameter: it.isparam,
            is_expression: it.isexpressionvariable,
            aggregation: VariableAggregation::from_word(it.aggfunction).unwrap_or(VariableAggregation::Max),
            persistent: it.ispersistent,
            xml: import.xml(it.index),
        };
        variables.iter().filter(|it| it.userdefined != Some(false)).map(variable).collect()
    }
}

impl Function {
    pub(super) fn import(import: Import, function: &mirror::Macro) -> Self {
        let mut arguments: Vec<_> = function.arguments.iter().collect();
        arguments.sort_by_key(|argument| argument.argorder);
        let ty = |it: &mirror::MacroArgument| or_string(port_type(it.datatype, it.precision, it.scale), it.precision);
        Self {
            header: import.header(function.name, function.index),
            parameters: arguments.into_iter().map(|it| (it.name.into(), ty(it))).collect(),
            body: function.expression.into(),
        }
    }
}
