//! Where a session reads and writes. Parameters are expanded; `$PM...Dir` variables are left for the paths.
//! Commands are as the export spells them.

use std::path::PathBuf;

use super::{Lookup, Transformation};
use crate::expr::Expr;
pub use crate::repository::{DuplicateRows, Storage, XmlDates, XmlStep, XmlViews};
use crate::settings::{FileFormat, Header, MessageOptions, Purpose};

/// A file as the session names it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileName {
    pub directory: String,
    pub name: String,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a plan has few, and files are the usual kind")]
pub enum Source {
    File(FileSource),
    /// A source whose qualifier has the query.
    Table,
    /// A Lookup's table.
    Query(super::Query),
    /// A kind that has no reader. The plan's problems name it.
    Other,
}

#[derive(Clone, Debug)]
pub struct FileSource {
    pub file: FileName,
    /// `--source`, which stands for `file`.
    pub path: Option<PathBuf>,
    pub remote: Option<Remote>,
    pub input: Input,
    /// What each partition after the first reads.
    pub partitions: Vec<(FileName, Input)>,
    pub structure: Structure,
    pub format: FileFormat,
    /// One for each port of a source, or each lookup port of a Lookup.
    pub fields: Vec<Field>,
}

/// The FTP, SFTP or MLLP server that a file is on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remote {
    /// A connection's name, or a URL.
    pub connection: String,
    /// The URL's path is the file, and not its directory.
    pub names_file: bool,
    pub ascii: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Structure {
    #[default]
    Flat,
    /// A COBOL layout or a PowerExchange data map, in which a number that is none reads as NULL.
    Mainframe,
    XmlSource {
        views: XmlViews,
        empty_is_null: bool,
        /// One for each group.
        keys: Vec<GeneratedKey>,
    },
    XmlTarget(XmlViews, XmlWriting),
}

/// The numbers of an XML view's rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GeneratedKey {
    pub first: i64,
    /// The qualifier and its port, as `NAME.PORT`, if the next run carries on.
    pub saved: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct XmlWriting {
    pub indent: bool,
    pub duplicates: DuplicateRows,
    pub dates: XmlDates,
    /// Whether each of these is written as empty, or left out.
    pub null_elements: bool,
    pub empty_elements: bool,
    pub null_attributes: bool,
    pub empty_attributes: bool,
    /// The DTD or schema that the document refers to. Empty if none.
    pub schema: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    File,
    /// Source filetype Indirect.
    FileList,
    Command(String),
    CommandFileList(String),
}

#[derive(Clone, Debug, Default)]
pub struct Field {
    /// Bytes in a fixed-width record, with the room for sign and point that a relational column gets.
    pub width: usize,
    /// Where those bytes start.
    pub offset: usize,
    pub storage: Storage,
    /// A number is written with all its digits, and not with its column's scale.
    pub unrounded: bool,
    /// CurrentlyProcessedFileName, or a target's FileName port: not a column of the file.
    pub is_file_name: bool,
    /// The column's own format, which outranks the file's.
    pub datetime_format: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub writer: Writer,
    /// One for each port.
    pub fields: Vec<Field>,
    pub reject_file: FileName,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a plan has few, and files are the usual kind")]
pub enum Writer {
    File(FileTarget),
    Table(super::TableTarget),
    /// A kind that has no writer. The plan's problems name it.
    Other,
}

#[derive(Clone, Debug)]
pub struct FileTarget {
    pub file: FileName,
    /// `--target`, which stands for `file`.
    pub path: Option<PathBuf>,
    /// `name-expression`: a string over the target's ports, which acts as a FileName port does.
    pub name_expression: Option<Expr>,
    /// A name that comes back in a later transaction replaces its file.
    pub overwrite_repeated_name: bool,
    pub format: FileFormat,
    pub header: Header,
    pub footer_command: Option<String>,
    /// Output Type is Command.
    pub command: Option<String>,
    pub append: bool,
    pub create_directory: bool,
    /// A relational definition that `--target` sends to a file: RFC 4180 with a plain header.
    pub table_as_csv: bool,
    pub remote: Option<Remote>,
    pub structure: Structure,
    /// The ports that the file holds, in its order.
    pub columns: Vec<usize>,
    /// The file of each partition after the first.
    pub partitions: Vec<FileTarget>,
    pub merge: Merge,
    pub reject_truncated: bool,
    pub forward_rejected_rows: bool,
    pub message: MessageOptions,
}

/// What is written besides the partitions' files.
#[derive(Clone, Debug)]
pub enum Merge {
    None,
    Sequential(Box<FileTarget>),
    FileList(FileName),
}

/// The local files that a node names, and its commands, each with whether it supplies rows.
#[derive(Default)]
pub struct Needs<'p> {
    pub files: Vec<(Purpose, FileName)>,
    pub commands: Vec<(&'p str, bool)>,
}

impl Transformation {
    pub fn rejects_truncated(&self) -> bool {
        matches!(
            self,
            Self::Target(Target {
                writer: Writer::File(FileTarget { reject_truncated: true, .. })
                    | Writer::Table(super::TableTarget { reject_truncated: true, .. }),
                ..
            })
        )
    }

    pub fn needs(&self) -> Needs<'_> {
        let mut needs = Needs::default();
        match self {
            Self::Source(Source::File(source)) | Self::Lookup(Lookup { source: Source::File(source), .. }) => {
                let purpose = if matches!(self, Self::Source(_)) { Purpose::Source } else { Purpose::Lookup };
                let partitions = source.partitions.iter().map(|(file, input)| (file, input));
                for (file, input) in [(&source.file, &source.input)].into_iter().chain(partitions) {
                    match input {
                        Input::Command(line) | Input::CommandFileList(line) => needs.commands.push((line, true)),
                        _ if source.path.is_none() && source.remote.is_none() => {
                            needs.files.push((purpose, file.clone()))
                        }
                        _ => {}
                    }
                }
            }
            Self::Target(Target { writer: Writer::File(first), .. }) => {
                let merged = if let Merge::Sequential(merged) = &first.merge { Some(&**merged) } else { None };
                for target in [first].into_iter().chain(&first.partitions).chain(merged) {
                    let header = if let Header::Command(line) = &target.header { Some(line) } else { None };
                    let lines = [header, target.footer_command.as_ref(), target.command.as_ref()];
                    needs.commands.extend(lines.into_iter().flatten().map(|line| (line.as_str(), false)));
                    let local = target.path.is_none() && target.command.is_none() && target.remote.is_none();
                    needs.files.extend(local.then(|| (Purpose::Target, target.file.clone())));
                }
                needs.commands.dedup();
            }
            _ => {}
        }
        needs
    }
}
