//! Transformation definitions and their ports.

use super::datatype::{or_string, port_type};
use super::{FlatFile, Header, Import, Properties};
use crate::export::{Xml, mirror};
use crate::value::PortType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransformationKind {
    SourceQualifier,
    Expression,
    Filter,
    Router,
    Sorter,
    Aggregator,
    Joiner,
    Lookup,
    Sequence,
    Union,
    Rank,
    Normalizer,
    UpdateStrategy,
    TransactionControl,
    MappletInput,
    MappletOutput,
    /// A mapplet's ports as the mapping sees them.
    MappletInterface,
    VsamNormalizer,
    XmlQualifier,
    /// The XML Parser and the XML Generator.
    Xml,
    ApplicationQualifier,
    Java,
    Sql,
    StoredProcedure,
    Other,
}

#[derive(Clone, Debug)]
pub struct Transformation {
    pub header: Header,
    pub kind: TransformationKind,
    /// PowerCenter's name for the kind.
    pub kind_name: String,
    pub ports: Vec<Port>,
    /// In their own order, which is not the document's.
    pub groups: Vec<Group>,
    /// A Union's input ports, each with the output port that it feeds.
    pub dependencies: Vec<(String, String)>,
    /// A SQL transformation's settings.
    pub extensions: Vec<(String, String)>,
    /// A Normalizer's columns.
    pub record: Vec<RecordField>,
    pub flat_file: Option<FlatFile>,
    pub properties: Properties,
}

#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub ty: PortType,
    /// The datatype's name, if it is not one that PowerCenter has.
    pub unknown_type: Option<String>,
    pub input: bool,
    pub output: bool,
    pub role: Role,
    pub group_by: bool,
    /// A Sorter's key, and whether it descends.
    pub sort_key: Option<bool>,
    pub expression: String,
    /// Empty where the export has the stock default of an output-only port.
    pub default: String,
    /// Its group; on a mapplet's interface, the Input or Output transformation behind it.
    pub group: String,
    /// The port that a Router's output copies, the port behind a mapplet's interface, a dynamic lookup's associated
    /// port, or a Normalizer's column.
    pub reference: String,
    pub picture: String,
    pub ignore_in_comparison: bool,
    pub ignore_null_inputs: bool,
    pub xml: Xml,
}

/// What a port is besides an input or an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    Variable,
    Master,
    Lookup,
    LookupReturn,
    /// A lookup port whose associated port is Sequence-ID.
    LookupSequence,
    NewLookupRow,
    Rank,
    RankIndex,
    /// With its next value.
    GeneratedKey(i64),
    GeneratedColumnId,
    NextValue,
    CurrentValue,
}

impl Role {
    pub fn is_lookup(self) -> bool {
        matches!(self, Self::Lookup | Self::LookupReturn | Self::LookupSequence)
    }
}

#[derive(Clone, Debug)]
pub struct Group {
    pub name: String,
    pub input: bool,
    pub is_default: bool,
    pub condition: String,
    pub xml: Xml,
}

#[derive(Clone, Debug)]
pub struct RecordField {
    pub name: String,
    /// At least 1.
    pub occurs: usize,
    pub fields: Vec<RecordField>,
}

impl Transformation {
    pub(super) fn import(import: Import, it: &mirror::Transformation) -> Self {
        let kind_name = it.templatename.unwrap_or(it.r#type);
        let kind = kind(kind_name, it.isvsam_normalizer);
        let mut groups: Vec<_> = it.groups.iter().collect();
        groups.sort_by_key(|group| group.order);
        let group = |group: &mirror::Group| Group {
            name: group.name.into(),
            input: group.r#type.contains("INPUT"),
            is_default: group.r#type.contains("DEFAULT"),
            condition: group.expression.into(),
            xml: import.xml(group.index),
        };
        Self {
            header: import.header(it.name, it.index),
            kind,
            kind_name: kind_name.into(),
            ports: it.ports.iter().map(|it| port(import, it, kind)).collect(),
            groups: groups.into_iter().map(group).collect(),
            dependencies: it.dependencies.iter().map(|it| (it.inputfield.into(), it.outputfield.into())).collect(),
            extensions: it
                .extensions
                .iter()
                .filter(|_| kind == TransformationKind::Sql)
                .map(|it| (it.name.into(), it.value.into()))
                .collect(),
            record: record(&it.fields),
            flat_file: FlatFile::import(import, &it.flat_file),
            properties: Properties::import(import, &it.attributes),
        }
    }
}

fn kind(name: &str, vsam: bool) -> TransformationKind {
    use TransformationKind::*;
    match name {
        "Source Qualifier" => SourceQualifier,
        "Expression" => Expression,
        "Filter" => Filter,
        "Router" => Router,
        "Sorter" => Sorter,
        "Aggregator" => Aggregator,
        "Joiner" => Joiner,
        "Lookup Procedure" | "Lookup" => Lookup,
        "Sequence" | "Sequence Generator" => Sequence,
        "Union Transformation" => Union,
        "Rank" => Rank,
        "Normalizer" if vsam => VsamNormalizer,
        "Normalizer" => Normalizer,
        "Update Strategy" => UpdateStrategy,
        "Transaction Control" => TransactionControl,
        "Input Transformation" => MappletInput,
        "Output Transformation" => MappletOutput,
        "Mapplet" => MappletInterface,
        "XML Source Qualifier" => XmlQualifier,
        "Java Transformation" => Java,
        "SQL Transform" => Sql,
        "Stored Procedure" => StoredProcedure,
        _ if name.ends_with("Source Qualifier") => ApplicationQualifier,
        _ if name.contains("XML") => Xml,
        _ => Other,
    }
}

pub(super) fn record(fields: &[mirror::Field]) -> Vec<RecordField> {
    let field = |it: &mirror::Field| RecordField {
        name: it.name.into(),
        occurs: it.occurs.max(1) as usize,
        fields: record(&it.fields),
    };
    fields.iter().map(field).collect()
}

fn port(import: Import, port: &mirror::Port, kind: TransformationKind) -> Port {
    let (mut input, mut output, mut role) = (false, false, Role::Plain);
    for flag in port.porttype.split('/') {
        match flag {
            "INPUT" => input = true,
            "OUTPUT" => output = true,
            "LOCAL VARIABLE" | "VARIABLE" => role = Role::Variable,
            "MASTER" => role = Role::Master,
            "LOOKUP" if port.ref_field.eq_ignore_ascii_case("Sequence-ID") => role = Role::LookupSequence,
            "LOOKUP" if role == Role::Plain => role = Role::Lookup,
            "RETURN" if kind == TransformationKind::Lookup => role = Role::LookupReturn,
            "GENERATED KEY" => role = Role::GeneratedKey(port.sequence_generator_value.unwrap_or(1)),
            "GENERATED COLUMN ID" => role = Role::GeneratedColumnId,
            _ => {}
        }
    }
    let named = |name: &str| port.name.eq_ignore_ascii_case(name);
    role = match (kind, port.expressiontype) {
        (TransformationKind::Rank, "RANKPORT") => Role::Rank,
        (TransformationKind::Rank, "RANKINDEX") => Role::RankIndex,
        (TransformationKind::Sequence, _) if named("NEXTVAL") => Role::NextValue,
        (TransformationKind::Sequence, _) if named("CURRVAL") => Role::CurrentValue,
        (TransformationKind::Lookup, _) if !input && named("NewLookupRow") => Role::NewLookupRow,
        _ => role,
    };
    let output_only = !input || kind == TransformationKind::MappletOutput;
    let stock = output_only && port.defaultvalue.trim().eq_ignore_ascii_case("ERROR('transformation error')");
    let ty = port_type(port.datatype, port.precision, port.scale);
    let either = |first: &str, second: &str| if first.is_empty() { second.into() } else { first.into() };
    Port {
        name: port.name.into(),
        ty: or_string(ty, port.precision),
        unknown_type: ty.is_none().then(|| port.datatype.into()),
        input,
        output,
        role,
        group_by: port.expressiontype == "GROUPBY",
        sort_key: port.issortkey.then_some(port.sortdirection == "DESCENDING"),
        expression: port.expression.into(),
        default: if stock { String::new() } else { port.defaultvalue.into() },
        group: either(port.mappletgroup, port.group),
        reference: either(port.ref_source_field, port.ref_field),
        picture: port.picturetext.into(),
        ignore_in_comparison: port.ignore_in_comparison,
        ignore_null_inputs: port.ignore_null_inputs,
        xml: import.xml(port.index),
    }
}
