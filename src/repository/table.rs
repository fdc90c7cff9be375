//! Source and target definitions.

use super::datatype::native_type;
use super::{FlatFile, Header, Import, Properties, RecordField, Storage, XmlViews, record};
use crate::diagnostic::Diagnostic;
use crate::export::{Xml, mirror};
use crate::value::PortType;

/// Where a source's or target's rows are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    FlatFile,
    Database,
    Xml,
    /// VSAM, and PowerExchange's sequential files.
    Mainframe,
    Application,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub header: Header,
    /// A source's database name, which is part of its key.
    pub database: String,
    pub database_type: String,
    pub store: Store,
    pub flat_file: Option<FlatFile>,
    /// In column order. Of a COBOL layout, each occurrence of each elementary item.
    pub columns: Vec<Column>,
    pub properties: Properties,
    /// A COBOL layout's groups and occurrences.
    pub record: Vec<RecordField>,
    pub views: Option<Box<XmlViews>>,
    /// The file that a PowerExchange data map names.
    pub file_name: Option<String>,
    /// What in its layout or its views cannot be honoured.
    pub refusal: Option<Box<Diagnostic>>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub ty: PortType,
    pub nullable: bool,
    pub primary_key: bool,
    /// The table and the column of a foreign key.
    pub references: Option<(String, String)>,
    /// Where a source's field lies in a fixed-width record, and its bytes. Zero on a target.
    pub offset: usize,
    pub length: usize,
    pub storage: Storage,
    pub is_file_name: bool,
    /// The column's own format.
    pub picture: String,
    pub xml: Xml,
}

impl Table {
    pub(super) fn import(import: Import, table: &mirror::Table) -> Self {
        let fields = if table.source_fields.is_empty() { &table.target_fields } else { &table.source_fields };
        let (mut columns, mut views, mut flat) = (Vec::new(), None, Vec::new());
        leaves(fields, &mut flat);
        let is_cobol = table.databasetype.eq_ignore_ascii_case("VSAM");
        let refusal = match store(table.databasetype) {
            Store::Mainframe if is_cobol => record::cobol(import, fields, &[0], &mut columns).err(),
            Store::Mainframe => record::power_exchange(import, fields, &mut columns).err(),
            Store::Xml => XmlViews::import(table, &flat)
                .map(|read| views = Some(Box::new(read)))
                .map_err(|cause| Diagnostic::new("unsupported-xml", cause))
                .err(),
            _ => None,
        };
        if columns.is_empty() || refusal.is_some() {
            columns = flat.iter().map(|field| Column::import(import, table.databasetype, field)).collect();
        }
        Self {
            header: import.header(table.name, table.index),
            database: table.dbdname.into(),
            database_type: table.databasetype.into(),
            store: store(table.databasetype),
            flat_file: FlatFile::import(import, &table.flat_file),
            columns,
            record: if is_cobol { super::transformation::record(fields) } else { Vec::new() },
            views,
            file_name: table
                .extensions
                .iter()
                .find(|it| it.name == "File Name" && !it.value.is_empty())
                .map(|it| it.value.into()),
            refusal: refusal.map(Box::new),
            properties: Properties::import(import, &table.attributes),
        }
    }
}

fn store(database_type: &str) -> Store {
    match database_type.to_ascii_lowercase().as_str() {
        "flat file" => Store::FlatFile,
        "xml" => Store::Xml,
        "vsam" | "pwx_seq_nrdb2" | "pwx_vsam_nrdb2" => Store::Mainframe,
        "oracle"
        | "microsoft sql server"
        | "db2"
        | "teradata"
        | "sybase"
        | "informix"
        | "odbc"
        | "netezza"
        | "postgresql"
        | "greenplum"
        | "vertica"
        | "mysql"
        | "sap hana" => Store::Database,
        _ => Store::Application,
    }
}

fn leaves<'f, 'd>(fields: &'f [mirror::Field<'d>], found: &mut Vec<&'f mirror::Field<'d>>) {
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by_key(|field| field.fieldnumber);
    for field in fields {
        if field.fields.is_empty() { found.push(field) } else { leaves(&field.fields, found) }
    }
}

impl Column {
    pub(super) fn import(import: Import, database: &str, field: &mirror::Field) -> Self {
        Self {
            name: field.name.into(),
            ty: native_type(database, field.datatype, field.precision, field.scale.try_into().unwrap_or(0)),
            nullable: field.nullable != "NOTNULL",
            primary_key: field.keytype.starts_with("PRIMARY"),
            references: (!field.referencedtable.is_empty())
                .then(|| (field.referencedtable.into(), field.referencedfield.into())),
            offset: field.physicaloffset as usize,
            length: field.physicallength as usize,
            storage: Storage::Text,
            is_file_name: field.is_file_name(),
            picture: field.picturetext.into(),
            xml: import.xml(field.index),
        }
    }
}
