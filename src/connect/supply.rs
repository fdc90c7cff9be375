//! The streams of bytes that a source reads: files, the files of a list, commands and files on a server.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::command::{Command, Shell, Use};
use super::remote::Server;
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{FileName, FileSource, Input};
use crate::settings::{Purpose, listed_names};
use crate::state::Staging;

/// A list is read whole, so a file of rows that is taken for one must not fill the memory.
const LONGEST_LIST: u64 = 256 << 20;

pub struct Supply {
    /// What CurrentlyProcessedFileName and messages call it.
    pub name: String,
    pub partition: usize,
    from: From,
    /// The list that names it.
    list: Option<Arc<str>>,
}

enum From {
    /// `current` holds what the session's earlier pipelines have left in `path`.
    File {
        path: PathBuf,
        current: PathBuf,
    },
    Command(Box<Command>),
    Server(Arc<Server>),
}

impl Supply {
    /// All that a source reads, in order. Its lists are read now, and so are the commands that give one.
    pub fn all(source: &FileSource, purpose: Purpose, shell: &Shell, staging: &Staging) -> Result<Vec<Self>> {
        let server =
            source.remote.as_ref().map(|remote| Server::new(remote, &shell.settings)).transpose()?.map(Arc::new);
        let partitions = source.partitions.iter().map(|(file, input)| (file, input));
        let mut supplies = Vec::new();
        for (partition, (FileName { directory, name }, input)) in
            [(&source.file, &source.input)].into_iter().chain(partitions).enumerate()
        {
            // Settled before the first row, so that a pipeline never reads what it is itself writing.
            let local = |path: PathBuf| {
                let (name, current) = (path.display().to_string(), staging.current(&path)?);
                Ok(Self { name, partition, from: From::File { path, current }, list: None })
            };
            let supply = match (input, &server) {
                (Input::Command(line) | Input::CommandFileList(line), _) => match shell.command(line, Use::Source)? {
                    Command::Listing(listing) if matches!(input, Input::CommandFileList(_)) => {
                        supplies.extend(listing.files()?.into_iter().map(local).collect::<Result<Vec<_>>>()?);
                        continue;
                    }
                    command => Self {
                        name: "the command's output".into(),
                        partition,
                        from: From::Command(command.into()),
                        list: None,
                    },
                },
                (_, Some(server)) => {
                    Self { name: server.path(name)?, partition, from: From::Server(server.clone()), list: None }
                }
                (_, None) => {
                    local(source.path.clone().map_or_else(|| shell.paths.resolve(purpose, directory, name), Ok)?)?
                }
            };
            if matches!(input, Input::File | Input::Command(_)) {
                supplies.push(supply);
                continue;
            }
            let list = Some(Arc::from(supply.name.as_str()));
            let home = match &supply.from {
                From::File { path, .. } => path.parent().unwrap_or(Path::new("")).into(),
                From::Command(_) => shell
                    .paths
                    .directory(if directory.trim().is_empty() { "$PMSourceFileDir" } else { directory }, true)?,
                From::Server(_) => PathBuf::new(),
            };
            let names = listed_names(&supply.whole(staging)?, source.format.list_encoding, &supply.name)?;
            if let From::Server(server) = &supply.from {
                let beside = &supply.name[..supply.name.rfind('/').map_or(0, |at| at + 1)];
                supplies.extend(names.iter().map(|name| Self {
                    name: format!("{}{name}", if name.starts_with('/') { "" } else { beside }),
                    partition,
                    from: From::Server(server.clone()),
                    list: list.clone(),
                }));
            } else {
                for path in shell.paths.resolve_list(&home, &names)? {
                    supplies.push(Self { list: list.clone(), ..local(path)? });
                }
            }
        }
        Ok(supplies)
    }

    fn whole(&self, staging: &Staging) -> Result<Vec<u8>> {
        let (mut bytes, mut stream) = (Vec::new(), self.open(staging)?.take(LONGEST_LIST + 1));
        if stream.read_to_end(&mut bytes).map_err(|error| unreadable(&self.name, error))? as u64 <= LONGEST_LIST {
            return Ok(bytes);
        }
        let message = format!("the file list {} is larger than {} MiB", self.name, LONGEST_LIST >> 20);
        Err(Diagnostic::new("file-too-large", message)
            .remedy("if it holds the rows themselves, use --set INSTANCE.file-list=no"))
    }

    /// Its bytes, unpacked if its name ends in `.gz`.
    pub fn open(&self, staging: &Staging) -> Result<Box<dyn Read + Send>> {
        let file = match &self.from {
            From::Command(command) => return command.output(),
            From::File { path, current } => File::open(current).map_err(|error| {
                Diagnostic::io("read", path, &error).remedy(match &self.list {
                    Some(list) => {
                        format!("{list} names it; if that holds the rows themselves, use --set INSTANCE.file-list=no")
                    }
                    None => "put the file there, or name another with --source INSTANCE=FILE or --source-dir".into(),
                })
            })?,
            From::Server(server) => {
                let mut copy = staging.scratch()?;
                server.download(&self.name, &mut copy)?;
                copy.rewind().map_err(|error| unreadable(&self.name, error))?;
                copy
            }
        };
        Ok(if is_gzip(self.name.as_ref()) { Box::new(flate2::read::MultiGzDecoder::new(file)) } else { Box::new(file) })
    }
}

pub fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// A command's failure travels inside the error of the read that met it.
pub fn unreadable(name: &str, error: std::io::Error) -> Diagnostic {
    error.downcast().unwrap_or_else(|error| Diagnostic::io("read", name.as_ref(), &error))
}
