//! Binds a target to its file, and decides which of its ports the file holds.

use glob::{MatchOptions, Pattern};

use super::bind::Site;
use super::ports::Sees;
use super::{Field, FileTarget, Merge, Structure, XmlWriting};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{Expr, Op};
use crate::repository::{OnCommit, Property, Store, Table, same_name};
use crate::settings::{Columns, FileFormat, FileOptions, Header, Layout, LineEnding, MergeType};
use crate::value::Type;

fn bad(message: String) -> Diagnostic {
    Diagnostic::new("bad-setting", message)
}

impl Site<'_> {
    /// `table_as_csv` is for a relational definition that `--target` sends to a file.
    pub fn file_target(
        self,
        table: &Table,
        partitions: &[FileOptions],
        table_as_csv: bool,
    ) -> Result<(FileTarget, Vec<Field>)> {
        let options = &partitions[0];
        let default = match table.store {
            _ if table_as_csv => FileFormat { quote: Some('"'), ..FileFormat::default() },
            Store::FlatFile | Store::Xml => FileFormat::default(),
            Store::Mainframe => super::files::record_format(table),
            _ => FileFormat { layout: Layout::Fixed, ..FileFormat::default() },
        };
        let mut format = self.format(table.flat_file.as_ref(), default)?;
        let table_as_csv = table_as_csv && format.layout == Layout::Delimited;
        let name_expression = options.name_expression.as_ref().map(|text| self.compile(text, Sees::Row)).transpose()?;
        if name_expression.as_ref().is_some_and(|name| name.ty != Type::String) {
            return Err(Diagnostic::new("type-mismatch", "its name-expression does not give a string"));
        }
        let mut fields = self.table_fields(table, &format, options)?;
        let columns = self.written_ports(&fields, options, name_expression.as_ref())?;
        self.lay_out(&mut fields, &columns, options)?;
        if fields.iter().any(|field| field.storage.is_binary()) {
            format.line_ending.get_or_insert(LineEnding::None);
        }
        let structure = self.target_structure(table, options)?;
        let (path, remote) = self.whereabouts(options);
        let redirected = path.is_some() || remote.as_ref().is_some_and(|remote| remote.names_file);
        let mut plain = FileOptions { header: Header::Names, ..FileOptions::default() };
        self.set(&mut FileFormat::default(), &mut plain);
        let target = |options: &FileOptions| FileTarget {
            file: self.file_name(&options.directory, &options.name),
            path: path.clone(),
            remote: remote.clone(),
            name_expression: name_expression.clone(),
            overwrite_repeated_name: options.overwrite_repeated_name,
            format: format.clone(),
            structure: structure.clone(),
            columns: columns.clone(),
            header: if table_as_csv { plain.header.clone() } else { options.header.clone() },
            footer_command: options.footer_command.clone(),
            command: options.command.clone().filter(|_| !redirected),
            append: options.append,
            create_directory: options.create_directory,
            table_as_csv,
            partitions: Vec::new(),
            merge: Merge::None,
            reject_truncated: options.reject_truncated,
            forward_rejected_rows: !options.drop_rejected_rows,
            message: options.message.clone(),
        };
        let merge_file = self.file_name(&options.merge_directory, &options.merge_file);
        let command = options.merge_command.clone();
        let merged = FileTarget { file: merge_file.clone(), command, ..target(options) };
        let own = FileTarget { partitions: partitions[1..].iter().map(target).collect(), ..target(options) };
        let named_alike = partitions.iter().any(|it| self.file_name(&it.directory, &it.name) == merge_file);
        let target = match options.merge {
            _ if redirected => target(options),
            MergeType::None => own,
            MergeType::Concurrent => merged,
            MergeType::Sequential if named_alike || merged.command.is_some() => merged,
            MergeType::Sequential => FileTarget { merge: Merge::Sequential(Box::new(merged)), ..own },
            MergeType::FileList => FileTarget { merge: Merge::FileList(merge_file), ..own },
        };
        let linked = |port: usize| self.links().senders[port].is_some();
        let by_row =
            name_expression.is_some() || (0..fields.len()).any(|port| fields[port].is_file_name && linked(port));
        let clash = [
            (by_row && options.merge != MergeType::None && !redirected, "a file name from the rows, and a merge file"),
            (
                by_row && (target.remote.is_some() || target.command.is_some()),
                "a file name from the rows, and a server or a command",
            ),
            (
                target.remote.is_some() && (target.append || target.command.is_some()),
                "a server, and Append if Exists or a command",
            ),
            (
                options.merge == MergeType::FileList
                    && !redirected
                    && (target.remote.is_some() || target.command.is_some()),
                "a merged file list, and a server or a command",
            ),
        ];
        match clash.iter().find(|(found, _)| *found) {
            Some((_, what)) => Err(Diagnostic::new("invalid-setting", format!("it cannot have both {what}"))),
            None => Ok((target, fields)),
        }
    }

    /// The ports that the field rules leave, in the chosen order.
    fn written_ports(self, fields: &[Field], options: &FileOptions, name: Option<&Expr>) -> Result<Vec<usize>> {
        let ports = &self.part.ports;
        let matching = |rules: &[String]| {
            let mut found = Vec::new();
            for rule in rules {
                let pattern =
                    Pattern::new(rule).map_err(|error| bad(format!("the field rule {rule} is wrong: {error}")))?;
                let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
                let before = found.len();
                found.extend((0..ports.len()).filter(|&port| pattern.matches_with(&ports[port].name, options)));
                if found.len() == before {
                    let names: Vec<_> = ports.iter().map(|port| port.name.as_str()).collect();
                    return Err(bad(format!("no field is named {rule}; the fields are {}", names.join(", "))));
                }
            }
            Ok(found)
        };
        let (included, mut excluded, order) =
            (matching(&options.include)?, matching(&options.exclude)?, matching(&options.order)?);
        if let Some(name) = name.filter(|_| options.exclude_name_field) {
            name.walk(&mut |expr| excluded.extend(if let Op::Port(port) = expr.op { Some(port) } else { None }));
        }
        let kept = |port: &usize| {
            !fields[*port].is_file_name && !excluded.contains(port) && (included.is_empty() || included.contains(port))
        };
        let mut columns: Vec<usize> = (0..ports.len()).filter(kept).collect();
        columns.sort_by_key(|port| order.iter().position(|chosen| chosen == port).unwrap_or(usize::MAX));
        if columns.is_empty() { Err(bad("no field is left to write".into())) } else { Ok(columns) }
    }

    /// Gives `columns`, which are ports in the file's order, the widths that the settings choose.
    pub fn lay_out(self, fields: &mut [Field], columns: &[usize], options: &FileOptions) -> Result<()> {
        for (number, (name, width)) in options.widths.iter().enumerate() {
            let named =
                || columns.iter().find(|&&port| self.part.ports.get(port).is_some_and(|it| same_name(&it.name, name)));
            let port = if name.is_empty() { columns.get(number) } else { named() };
            fields[*port.ok_or_else(|| bad(format!("no field is there for the width {name}:{width}")))?].width = *width;
        }
        if !options.widths.is_empty()
            || options.columns != Columns::Declared
            || !columns.is_sorted()
            || columns.len() < fields.iter().filter(|it| !it.is_file_name).count()
        {
            let mut end = 0;
            for &port in columns {
                fields[port].offset = end;
                end += fields[port].width;
            }
        }
        Ok(())
    }

    fn target_structure(self, table: &Table, options: &FileOptions) -> Result<Structure> {
        let properties = &self.part.properties;
        let Some(views) = table.views.as_deref() else { return self.structure(table) };
        let refuse = |what: &str| Err(Diagnostic::new("unsupported-xml", format!("{what} is not supported")));
        if self.flag(Property::ValidateTarget)? {
            return refuse("Validate Target");
        } else if properties.choice::<OnCommit>(Property::OnCommit)? != OnCommit::Ignore {
            return refuse("On Commit other than Ignore Commit");
        } else if options.append
            || options.columns != Columns::Declared
            || options.header != Header::None
            || options.name_expression.is_some()
        {
            return refuse("an XML target with append, header, name-expression or run-time columns");
        }
        let writes = |property| !properties.word(property).to_lowercase().starts_with("no ");
        let writing = XmlWriting {
            indent: self.flag(Property::FormatOutput)?,
            duplicates: properties.choice(Property::DuplicateGroupRows)?,
            dates: properties.choice(Property::XmlDatetimeFormat)?,
            null_elements: writes(Property::NullContent),
            empty_elements: writes(Property::EmptyContent),
            null_attributes: writes(Property::NullAttribute),
            empty_attributes: writes(Property::EmptyAttribute),
            schema: self.expand(properties.text(Property::SchemaReference).trim()),
        };
        Ok(Structure::XmlTarget(views.clone(), writing))
    }
}
