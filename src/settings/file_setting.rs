//! The keys of `--set INSTANCE.KEY=VALUE`.

use std::str::FromStr;

use super::decode_octal;
use super::{Acknowledgement, Columns, FileFormat, FileOptions, Header, IfExists, Layout, LineEnding, MergeType};
use crate::diagnostic::{Diagnostic, Result};

type Parsed<T> = std::result::Result<T, String>;
type Setter = fn(&mut FileFormat, &mut FileOptions, &str) -> Parsed<()>;

/// One key, and a value that it is known to take.
#[derive(Clone, Debug)]
pub struct FileSetting {
    set: Setter,
    value: String,
}

macro_rules! keys {
    (|$format:ident, $options:ident, $value:ident| $($key:literal => $place:expr, $parsed:expr;)*) => {
        #[allow(unused_variables)]
        const KEYS: &[(&str, Setter)] = &[$(($key, |$format, $options, $value| {
            $place = $parsed;
            Ok(())
        })),*];
    };
}

keys! { |format, options, value|
    "layout" => format.layout, choose(value, &[("delimited", Layout::Delimited), ("fixed", Layout::Fixed)])?;
    "encoding" => format.code_page, value.into();
    "delimiter" => format.delimiters, text(&characters(value)).ok_or("it cannot be empty")?;
    "multi-character-delimiter" => format.delimiters_as_and, switch(value)?;
    "consecutive-delimiters-as-one" => format.consecutive_delimiters_as_one, switch(value)?;
    "row-delimiter" => format.row_delimiter, character(value)?.ok_or("it cannot be empty")?;
    "line-ending" => (format.line_ending, format.pad_bytes), match value.eq_ignore_ascii_case("none") {
        true => (Some(LineEnding::None), 0),
        false => (Some(choose(value, &[("lf", LineEnding::Lf), ("crlf", LineEnding::Crlf)])?), format.pad_bytes),
    };
    "quote" => format.quote, character(value)?;
    "escape" => format.escape, character(value)?;
    "keep-escape" => format.keep_escape, switch(value)?;
    "skip-rows" => format.skip_rows, number(value)?;
    "first-data-row" => format.skip_rows, number::<u64>(value)?.checked_sub(1).ok_or("rows count from 1")?;
    "datetime-format" => (format.datetime_format, format.datetime_width),
        (value.into(), value.to_uppercase().replace("HH24", "HH").replace("HH12", "HH").replace('"', "").len());
    "thousand-separator" => format.thousand_separator, character(value)?;
    "decimal-separator" => format.decimal_separator, choose(value, &[(".", '.'), (",", ',')])?;
    "truncate-string-null" => format.truncate_string_null, switch(value)?;
    "null-character" => (format.null_character, format.null_is_byte), (character(value)?, value.starts_with('\\'));
    "repeat-null-character" => format.repeat_null_character, switch(value)?;
    "line-sequential" => format.line_sequential, switch(value)?;
    "strip-trailing-blanks" => format.strip_trailing_blanks, switch(value)?;
    "pad-bytes" => format.pad_bytes, number::<u16>(value)?.into();
    "widths" => options.widths, list(value).iter().map(|entry| width(entry)).collect::<Parsed<_>>()?;
    "skip-rounding" => options.skip_rounding, switch(value)?;

    "directory" => options.directory, value.into();
    "name" => (options.name, options.stamped), (value.into(), true);
    "file-list" => options.is_list, switch(value)?;
    "list-encoding" => format.list_encoding, value.to_owned().try_into()?;
    "command" => options.command, text(value);
    "connection" => options.connection, text(value);
    "transfer-mode" => options.ascii_transfer, choose(value, &[("ascii", true), ("binary", false)])?;

    "header" => options.header, choose(value, &[("none", Header::None), ("names", Header::Names)])?;
    "header-mark" => format.header_mark, switch(value)?;
    "header-command" => options.header, text(value).map_or(Header::None, Header::Command);
    "footer-command" => options.footer_command, text(value);
    "append" => options.append, switch(value)?;
    "create-directory" => options.create_directory, switch(value)?;
    "name-expression" => options.name_expression, text(value);
    "exclude-name-field" => options.exclude_name_field, switch(value)?;
    "overwrite-repeated-name" => options.overwrite_repeated_name, switch(value)?;
    "merge" => options.merge, choose(value, &[
        ("none", MergeType::None), ("sequential", MergeType::Sequential),
        ("file-list", MergeType::FileList), ("concurrent", MergeType::Concurrent),
    ])?;
    "merge-directory" => options.merge_directory, value.into();
    "merge-file" => options.merge_file, value.into();
    "merge-command" => options.merge_command, text(value);

    "reject-directory" => options.reject_directory, value.into();
    "reject-file" => options.reject_file, value.into();
    "reject-truncated" => options.reject_truncated, switch(value)?;
    "forward-rejected-rows" => options.drop_rejected_rows, !switch(value)?;
    "error-log" => options.error_log, text(value);
    "tracing" => options.verbose, choose(value, &[("normal", false), ("verbose", true)])?;

    "columns" => options.columns, choose(value, &[("declared", Columns::Declared), ("upstream", Columns::Upstream)])?;
    "columns-from" => options.columns, Columns::HeaderOf(value.into());
    "include" => options.include, list(value);
    "exclude" => options.exclude, list(value);
    "order" => options.order, list(value);

    "message-input" => options.message.from_files, choose(value, &[("buffer", false), ("file", true)])?;
    "validate-message" => options.message.validate, switch(value)?;
    "acknowledgement" => options.message.acknowledgement, choose(value, &[
        ("log", Acknowledgement::Log), ("file", Acknowledgement::File), ("discard", Acknowledgement::Discard),
    ])?;
    "acknowledgement-file" => (options.message.acknowledgement, options.message.acknowledgement_file),
        (Acknowledgement::File, text(value));
    "acknowledgement-exists" => options.message.if_exists, choose(value, &[
        ("rename", IfExists::Rename), ("append", IfExists::Append), ("overwrite", IfExists::Overwrite),
    ])?;
    "fail-unless-accepted" => options.message.fail_unless_accepted, switch(value)?;
    "retry" => options.message.retry, switch(value)?;
    "retry-attempts" => options.message.retry_attempts, number(value)?;
    "retry-interval" => options.message.retry_seconds, number(value)?;
}

impl FileSetting {
    pub fn keys() -> impl Iterator<Item = &'static str> {
        KEYS.iter().map(|(key, _)| *key)
    }

    pub fn parse(key: &str, value: &str) -> Result<Self> {
        let bad = |why: String| Diagnostic::new("bad-setting", format!("cannot set {key}={value}: {why}"));
        let &(_, set) = KEYS
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(key))
            .ok_or_else(|| bad(format!("the keys are {}", Self::keys().collect::<Vec<_>>().join(", "))))?;
        set(&mut FileFormat::default(), &mut FileOptions::default(), value).map_err(bad)?;
        Ok(Self { set, value: value.into() })
    }

    pub fn apply(&self, format: &mut FileFormat, options: &mut FileOptions) {
        (self.set)(format, options, &self.value).expect("checked by parse");
    }
}

fn choose<T: Clone>(value: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value));
    chosen
        .map(|(_, choice)| choice.clone())
        .ok_or_else(|| format!("expected {}", choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(" or ")))
}

fn switch(value: &str) -> Parsed<bool> {
    choose(value, &[("yes", true), ("no", false), ("true", true), ("false", false)])
}

fn number<T: FromStr>(value: &str) -> Parsed<T> {
    value.trim().parse().map_err(|_| "expected a whole number in range".into())
}

fn text(value: &str) -> Option<String> {
    (!value.is_empty()).then(|| value.into())
}

fn list(value: &str) -> Vec<String> {
    value.split(',').filter_map(|entry| text(entry.trim())).collect()
}

/// `NAME:12`, or just `12`.
fn width(entry: &str) -> Parsed<(String, usize)> {
    let (name, width) = entry.rsplit_once([':', '=']).unwrap_or(("", entry));
    Ok((name.trim().into(), number::<std::num::NonZeroU16>(width)?.get().into()))
}

fn characters(value: &str) -> String {
    match value.to_ascii_lowercase().as_str() {
        "tab" | "\\t" => "\t".into(),
        "lf" | "\\n" => "\n".into(),
        "cr" | "\\r" => "\r".into(),
        "space" => " ".into(),
        "double" => "\"".into(),
        "single" => "'".into(),
        _ => decode_octal(value),
    }
}

fn character(value: &str) -> Parsed<Option<char>> {
    if value.is_empty() || value.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    characters(value).parse().map(Some).map_err(|_| "expected one character, or none".into())
}
