//! Binds sources, targets and lookups to files, and refuses the other kinds by name.

use super::bind::Site;
use super::outline::Defined;
use super::session::refusal;
use super::{Field, FileSource, GeneratedKey, Input, Source, Structure, Target, Writer};
use crate::diagnostic::{Diagnostic, Result};
use crate::repository::{self, Column, LookupSource, Property, Role, Storage, Store, Table, date_format, same_name};
use crate::settings::{Columns, FileFormat, FileOptions, Layout};
use crate::value::{PortType, Type};

/// A fixed-width record may be no longer.
const LONGEST_RECORD: usize = 32 << 20;

fn unsupported(kind: &str, role: &str) -> Diagnostic {
    Diagnostic::new("unsupported-application", format!("a {role} of the kind {kind} cannot be used"))
}

impl<'b> Site<'b> {
    /// The session's reader or writer decides, and else the definition.
    pub fn store(self, table: &'b Table) -> (Store, &'b str) {
        match self.part.session.and_then(|session| session.driver.as_ref()) {
            // The File Reader reads COBOL files too.
            Some((Store::FlatFile, _)) if table.store == Store::Mainframe => (table.store, &table.database_type),
            Some((store, name)) if *store != table.store => (*store, name),
            _ => (table.store, &table.database_type),
        }
    }

    /// The source that is linked to a qualifier.
    pub fn read_table(self) -> Option<&'b Table> {
        let wire = self.binder.outline.wires.iter().find(|wire| wire.to.0 == self.index)?;
        if let Defined::Table(table) = self.binder.outline.parts[wire.from.0].definition { Some(table) } else { None }
    }

    pub fn source(self, table: &'b Table, refusals: &mut Vec<Diagnostic>) -> Source {
        let (store, kind) = self.store(table);
        let file = || {
            let default = if table.store == Store::Mainframe { record_format(table) } else { FileFormat::default() };
            let format = self.format(table.flat_file.as_ref(), default)?;
            let partitions =
                self.partitions(&table.file_name.clone().unwrap_or_else(|| format!("{}.dat", table.header.name)))?;
            let mut fields = self.table_fields(table, &format, &partitions[0])?;
            let stored: Vec<usize> = (0..fields.len()).filter(|&port| !fields[port].is_file_name).collect();
            self.lay_out(&mut fields, &stored, &partitions[0])?;
            Ok(self.file_source(&partitions, self.structure(table)?, format, fields))
        };
        let source = match store {
            Store::Database if self.binder.settings.sources.get(&self.binder.call.name, &self.part.name).is_some() => {
                Err(Diagnostic::new("bad-setting", "--source cannot stand for a table")
                    .remedy("bind its connection to csv:DIR"))
            }
            Store::Database => Ok(Source::Table),
            _ if is_file(store) => file(),
            _ => Err(unsupported(kind, "source")),
        };
        source.unwrap_or_else(|problem| {
            refusals.push(problem);
            Source::Other
        })
    }

    pub fn lookup_source(
        self,
        lookup: &repository::Transformation,
        kind: LookupSource,
        columns: &[usize],
        compared: impl Fn(usize) -> bool,
        refusals: &mut Vec<Diagnostic>,
    ) -> Source {
        let file = || {
            let format = self.format(lookup.flat_file.as_ref(), FileFormat::default())?;
            let field = |port: &repository::Port| field(port.ty, &port.picture, port.ty.precision as usize, &format);
            let mut fields: Vec<_> = columns.iter().map(|&column| field(&lookup.ports[column])).collect();
            let table =
                self.part.properties.changed(Property::LookupTableName).map_or(&lookup.header.name, |it| &it.value);
            let partitions = self.partitions(&format!("{table}.dat"))?;
            for (number, (name, width)) in partitions[0].widths.iter().enumerate() {
                let named = columns.iter().position(|&port| same_name(&lookup.ports[port].name, name));
                fields
                    .get_mut(if name.is_empty() { number } else { named.unwrap_or(usize::MAX) })
                    .ok_or_else(|| {
                        Diagnostic::new("bad-setting", format!("no field is there for the width {name}:{width}"))
                    })?
                    .width = *width;
            }
            fields.iter_mut().fold(0, |offset, field: &mut Field| (field.offset = offset, offset + field.width).1);
            Ok(self.file_source(&partitions, Structure::Flat, format, fields))
        };
        let source = match kind {
            LookupSource::FlatFile => file(),
            LookupSource::Database => self.lookup_query(columns, compared).map(Source::Query),
            LookupSource::Pipeline => {
                Err(Diagnostic::new("unsupported-pipeline-lookup", "a Lookup on a Source Qualifier cannot run"))
            }
        };
        source.unwrap_or_else(|problem| {
            refusals.push(problem);
            Source::Other
        })
    }

    fn file_source(
        self,
        partitions: &[FileOptions],
        structure: Structure,
        format: FileFormat,
        fields: Vec<Field>,
    ) -> Source {
        let (path, remote) = self.whereabouts(&partitions[0]);
        let reads = |options: &FileOptions| {
            let input = match (options.command.clone(), options.is_list) {
                (None, false) => Input::File,
                (None, true) => Input::FileList,
                (Some(line), false) => Input::Command(line),
                (Some(line), true) => Input::CommandFileList(line),
            };
            (self.file_name(&options.directory, &options.name), input)
        };
        let (file, mut input) = reads(&partitions[0]);
        let mut partitions: Vec<_> = partitions[1..].iter().map(reads).collect();
        if path.is_some() || remote.as_ref().is_some_and(|remote| remote.names_file) {
            // It is a file of rows, unless the settings themselves call it a list.
            let mut given = FileOptions::default();
            self.set(&mut FileFormat::default(), &mut given);
            (input, partitions) = (if given.is_list { Input::FileList } else { Input::File }, Vec::new());
        }
        Source::File(FileSource { file, path, remote, input, partitions, structure, format, fields })
    }

    pub fn structure(self, table: &Table) -> Result<Structure> {
        let Some(views) = table.views.as_deref().cloned() else {
            self.power_exchange_options()
                .or_else(|problem| if table.store == Store::Mainframe { Err(problem) } else { Ok(()) })?;
            return Ok(if table.store == Store::Mainframe { Structure::Mainframe } else { Structure::Flat });
        };
        let mut keys = vec![GeneratedKey { first: 1, saved: None }; views.groups.len()];
        for wire in self.binder.outline.wires.iter().filter(|wire| wire.from.0 == self.index) {
            let (qualifier, column) = (self.binder.site(wire.to.0), &views.columns[wire.from.1]);
            if let Some(port) = qualifier.part.declared().get(wire.to.1)
                && let Role::GeneratedKey(first) = port.role
                && column.primary_key
                && !qualifier.flag(Property::Restart)?
            {
                let saved =
                    (!qualifier.flag(Property::Reset)?).then(|| format!("{}.{}", qualifier.part.name, port.name));
                keys[column.group] = GeneratedKey { first, saved };
            }
        }
        Ok(Structure::XmlSource { views, keys, empty_is_null: self.flag(Property::EmptyContentIsNull)? })
    }

    /// Refuses what only PowerExchange's own server could do.
    pub fn power_exchange_options(self) -> Result<()> {
        let properties = &self.part.properties;
        let sql = [Property::InsertOverride, Property::RecordFilter, Property::PreSql, Property::PostSql];
        let varying = properties.word(Property::RecordFormat).starts_with(['V', 'U']).then_some(Property::RecordFormat);
        let mut refused = sql
            .into_iter()
            .chain(varying)
            .filter_map(|it| refusal(properties, it, "unsupported-mainframe-file", "that"));
        refused.next().map_or(Ok(()), Err)
    }

    pub fn target(self, table: &'b Table, refusals: &mut Vec<Diagnostic>) -> Target {
        let (store, kind) = self.store(table);
        let name = &self.part.name;
        let default = format!("{}.{}", name.to_lowercase(), if store == Store::Xml { "xml" } else { "out" });
        let partitions = self.partitions(table.file_name.as_ref().unwrap_or(&default));
        let first = partitions.iter().flatten().next();
        let reject_file = first.map(|it| self.file_name(&it.reject_directory, &it.reject_file)).unwrap_or_default();
        let redirected =
            store == Store::Database && self.binder.settings.targets.get(&self.binder.call.name, name).is_some();
        let file = partitions.and_then(|partitions| match store {
            _ if is_file(store) || redirected => {
                self.file_target(table, &partitions, redirected).map(|(file, fields)| (Writer::File(file), fields))
            }
            Store::Database => {
                Ok((Writer::Table(self.table_target(table)?), vec![Field::default(); self.part.ports.len()]))
            }
            _ => Err(unsupported(kind, "target")),
        });
        let (writer, fields) = match file {
            Ok(bound) => bound,
            Err(problem) => {
                refusals.push(problem);
                let writer = Writer::Other;
                (writer, vec![Field::default(); self.part.ports.len()])
            }
        };
        Target { writer, fields, reject_file }
    }

    /// A field for each port.
    pub fn table_fields(self, table: &Table, format: &FileFormat, options: &FileOptions) -> Result<Vec<Field>> {
        table.refusal.as_deref().cloned().map_or(Ok(()), Err)?;
        let mut end = (0, 0);
        let mut declared = |column: &Column| {
            if column.ty.datatype.is_number() && !column.picture.trim().is_empty() {
                return Err(Diagnostic::new(
                    "unsupported-file-format",
                    format!("{} has a number format of its own", column.name),
                )
                .at(&column.xml.place()));
            }
            let mut field = field(column.ty, &column.picture, width(table, column), format);
            // A date's width may have been set anew, which moves the fields after it.
            let gap = column.offset.saturating_sub(end.0);
            let offset = if table.store == Store::Mainframe { column.offset } else { end.1 + gap };
            if !column.is_file_name {
                end = (column.offset + column.length, offset + field.width);
            }
            (field.offset, field.storage, field.is_file_name) = (offset, column.storage, column.is_file_name);
            Ok(Field { unrounded: options.skip_rounding, ..field })
        };
        let created = |port: &super::Port| Field {
            is_file_name: table.columns.iter().any(|column| column.is_file_name && column.name == port.name),
            unrounded: options.skip_rounding || format.layout == Layout::Delimited,
            ..field(port.ty, "", with_room(port.ty), format)
        };
        let fields: Vec<Field> = match options.columns {
            Columns::Declared => table.columns.iter().map(&mut declared).collect::<Result<_>>()?,
            _ => self.part.ports.iter().map(created).collect(),
        };
        if format.layout == Layout::Fixed
            && table.views.is_none()
            && fields.iter().any(|it| it.offset + it.width > LONGEST_RECORD)
        {
            return Err(Diagnostic::new(
                "unsupported-file-format",
                "a fixed-width record may be no longer than 32 MiB",
            ));
        }
        Ok(fields)
    }
}

fn is_file(store: Store) -> bool {
    matches!(store, Store::FlatFile | Store::Mainframe | Store::Xml)
}

/// The format of a mainframe file whose export says nothing of it.
pub(super) fn record_format(table: &Table) -> FileFormat {
    let pad_bytes = usize::from(!table.columns.iter().any(|column| Storage::is_binary(column.storage)));
    FileFormat {
        layout: Layout::Fixed,
        code_page: "Latin1".into(),
        null_character: None,
        pad_bytes,
        ..FileFormat::default()
    }
}

/// A date is as wide as its format, and anything else is `width`.
fn field(ty: PortType, picture: &str, width: usize, format: &FileFormat) -> Field {
    if ty.datatype != Type::Date {
        return Field { width, ..Field::default() };
    }
    let (datetime_format, width) = date_format(picture).unzip();
    Field { width: width.unwrap_or(format.datetime_width), datetime_format, ..Field::default() }
}

fn width(table: &Table, column: &Column) -> usize {
    match table.store {
        Store::FlatFile | Store::Mainframe if column.length > 0 => column.length,
        Store::FlatFile | Store::Mainframe => column.ty.precision as usize,
        _ => with_room(column.ty),
    }
}

/// A column that is not a file's gets room for a sign, a point and an exponent.
fn with_room(ty: PortType) -> usize {
    match ty.datatype {
        Type::Decimal => ty.precision as usize + 2,
        Type::Double => ty.precision as usize + 7,
        datatype => ty.precision as usize + usize::from(datatype.is_integer()),
    }
}
