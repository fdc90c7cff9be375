//! Delimited and fixed-width files.

mod fields;
mod input;
mod kept;
mod layout;
mod mainframe;
mod opening;
mod partitions;
mod record_opening;
mod records;
mod scan;
mod source;
mod spelling;
mod target;

pub use fields::SourceColumn;
pub(crate) use input::{Input, undecodable};
pub use kept::Kept;
pub use layout::{RowLayout, TargetColumn, write_plain};
pub use partitions::sink;
pub(crate) use scan::{Dialect, Index, Line};
pub use source::{FileReader, Scratch};
pub use spelling::source_bytes;
use target::FileWriter;

use super::CodePage;
use crate::diagnostic::{Diagnostic, Result};
use crate::settings::{DataMovement, FileFormat, LineEnding, Service};
use crate::value::date_format::DateFormat;

/// The code page that a file is read or written in. ASCII mode converts nothing but EBCDIC.
pub(super) fn code_page(format: &FileFormat, service: &Service) -> Result<CodePage> {
    let named = CodePage::named(&format.code_page);
    match service.data_movement_mode {
        DataMovement::Unicode => named,
        DataMovement::Ascii => Ok(named.ok().filter(CodePage::is_ebcdic).unwrap_or_else(CodePage::bytes)),
    }
}

/// An octal delimiter from 200 to 237 is a byte, which Windows' code pages give to other characters.
pub fn source_delimiters(format: &FileFormat, code_page: &CodePage) -> String {
    let delimiter = |it: char| if it.is_control() && !it.is_ascii() { of_byte(it, code_page) } else { it };
    format.delimiters.chars().map(delimiter).collect()
}

pub fn line_end(format: &FileFormat, service: &Service) -> String {
    match (format.row_delimiter, format.line_ending.unwrap_or(service.line_ending)) {
        (_, LineEnding::None) => String::new(),
        ('\n', LineEnding::Crlf) => "\r\n".into(),
        (delimiter, _) => delimiter.into(),
    }
}

/// The character that a byte given by its number is in a single-byte code page.
fn of_byte(number: char, code_page: &CodePage) -> char {
    let byte = u8::try_from(number).ok().filter(|_| matches!(code_page, CodePage::SingleByte(_)));
    byte.and_then(|byte| code_page.decode(&[byte], &mut String::new()).0.chars().next()).unwrap_or(number)
}

pub fn null_character(format: &FileFormat, code_page: &CodePage) -> Option<char> {
    format.null_character.map(|null| if format.null_is_byte { of_byte(null, code_page) } else { null })
}

fn date_format(own: Option<&str>, format: &FileFormat) -> Result<DateFormat> {
    let text = own.unwrap_or(&format.datetime_format);
    DateFormat::compile(text).map_err(|why| {
        Diagnostic::new("bad-file-format", format!("the datetime format `{text}` cannot be used: {why}"))
            .remedy("give another with --set INSTANCE.datetime-format=FORMAT")
    })
}
