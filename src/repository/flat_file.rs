//! A flat file's layout, from its `FLATFILE` element and the options beside it.

use super::{Import, Properties, Property};
use crate::diagnostic::{Diagnostic, Result};
use crate::export::mirror;
use crate::settings::{FileFormat, Layout, LineEnding, decode_octal};

#[derive(Clone, Debug)]
pub struct FlatFile {
    /// Or what in it cannot be honoured.
    pub format: Result<FileFormat>,
}

impl FlatFile {
    pub(super) fn import(import: Import, files: &[mirror::FlatFile]) -> Option<Self> {
        let file = files.first()?;
        let xml = import.xml(file.index);
        let refuse = |what| Diagnostic::new("unsupported-file-format", what).at(&xml.place());
        Some(Self { format: format(file).map_err(refuse) })
    }
}

fn format(file: &mirror::FlatFile) -> std::result::Result<FileFormat, String> {
    let default = FileFormat::default();
    if file.shiftsensitivedata {
        return Err("shift-sensitive data cannot be read".into());
    }
    let character =
        |code: Option<u32>, what: &str| code.and_then(char::from_u32).ok_or(format!("{what} is no character code"));
    Ok(FileFormat {
        layout: if file.delimited == Some(false) { Layout::Fixed } else { Layout::Delimited },
        code_page: if file.codepage.is_empty() { default.code_page.clone() } else { file.codepage.into() },
        delimiters: file.delimiters.map_or_else(|| default.delimiters.clone(), decode_octal),
        delimiters_as_and: file.multidelimitersasand,
        consecutive_delimiters_as_one: file.consecdelimitersasone,
        row_delimiter: match file.rowdelimiter {
            0 => default.row_delimiter,
            code => character(Some(code), "the row delimiter")?,
        },
        quote: match file.quote_character {
            "" | "NONE" => None,
            "DOUBLE" => Some('"'),
            "SINGLE" => Some('\''),
            other => return Err(format!("the quote character `{other}` is not NONE, SINGLE or DOUBLE")),
        },
        escape: decode_octal(file.escape_character).chars().next(),
        keep_escape: file.keepescapechar,
        skip_rows: file.skiprows.into(),
        null_character: match file.nullchartype {
            "BINARY" => Some(character(file.null_character.parse().ok(), "the binary null character")?),
            _ => file.null_character.chars().next(),
        },
        null_is_byte: file.nullchartype == "BINARY",
        repeat_null_character: file.repeatable,
        line_sequential: file.linesequential,
        strip_trailing_blanks: file.striptrailingblanks,
        pad_bytes: file.padbytes as usize,
        ..default
    })
}

/// Splits `A  19 mm/dd/yyyy hh24:mi:ss` into its format and width. `None` if it is empty.
pub fn date_format(text: &str) -> Option<(String, usize)> {
    let prefixed = text.strip_prefix(['A', 'F']).and_then(|rest| rest.trim_start().split_once(' '));
    match prefixed.and_then(|(width, format)| Some((format.to_owned(), width.parse().ok()?))) {
        None if text.trim().is_empty() => None,
        None => Some((text.to_owned(), text.to_uppercase().replace("HH24", "HH").replace("HH12", "HH").len())),
        split => split,
    }
}

impl Properties {
    /// Applies the options that belong to a file's format.
    pub fn refine(&self, format: &mut FileFormat) -> Result<()> {
        if let Some(declared) = date_format(self.text(Property::DatetimeFormat)) {
            (format.datetime_format, format.datetime_width) = declared;
        }
        format.thousand_separator = self.changed(Property::ThousandSeparator).and_then(|it| it.value.chars().next());
        format.decimal_separator = self.word(Property::DecimalSeparator).chars().next().unwrap_or('.');
        format.truncate_string_null = self.flag(Property::TruncateStringNull)?;
        if let Some(setting) = self.changed(Property::LineEndings) {
            let word = setting.value.to_uppercase();
            format.line_ending = Some(match () {
                () if ["WINDOWS", "DOS", "CRLF"].iter().any(|name| word.contains(name)) => LineEnding::Crlf,
                () if ["UNIX", "LF"].iter().any(|name| word.contains(name)) => LineEnding::Lf,
                () => return Err(self.invalid(Property::LineEndings, "the system's, Unix or Windows")),
            });
        }
        Ok(())
    }
}
