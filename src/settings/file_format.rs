//! The layout of a flat file, which an export declares and `--set` overrides.

use super::{LineEnding, TextEncoding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Delimited,
    Fixed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Header {
    #[default]
    None,
    /// `#` and the column names.
    Names,
    /// The output of a shell command.
    Command(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileFormat {
    pub layout: Layout,
    /// PowerCenter's name, such as `MS1252`.
    pub code_page: String,
    /// That of a list of such files.
    pub list_encoding: TextEncoding,
    /// With octal escapes decoded.
    pub delimiters: String,
    /// The delimiters are one string, not a set.
    pub delimiters_as_and: bool,
    pub consecutive_delimiters_as_one: bool,
    pub row_delimiter: char,
    pub quote: Option<char>,
    pub escape: Option<char>,
    pub keep_escape: bool,
    pub skip_rows: u64,
    /// Without the padding flag and width that an export puts in front.
    pub datetime_format: String,
    pub datetime_width: usize,
    pub thousand_separator: Option<char>,
    pub decimal_separator: char,
    pub null_character: Option<char>,
    /// `null_character` is the byte of that number, whatever the code page.
    pub null_is_byte: bool,
    pub repeat_null_character: bool,
    pub line_sequential: bool,
    pub strip_trailing_blanks: bool,
    pub pad_bytes: usize,
    pub truncate_string_null: bool,
    /// A header of names starts with `#`.
    pub header_mark: bool,
    /// `None` is the service's.
    pub line_ending: Option<LineEnding>,
}

impl Default for FileFormat {
    fn default() -> Self {
        Self {
            layout: Layout::Delimited,
            code_page: "UTF-8".into(),
            list_encoding: TextEncoding::default(),
            delimiters: ",".into(),
            delimiters_as_and: false,
            consecutive_delimiters_as_one: false,
            row_delimiter: '\n',
            quote: None,
            escape: None,
            keep_escape: false,
            skip_rows: 0,
            datetime_format: "MM/DD/YYYY HH24:MI:SS".into(),
            datetime_width: 19,
            thousand_separator: None,
            decimal_separator: '.',
            null_character: Some('*'),
            repeat_null_character: false,
            line_sequential: false,
            strip_trailing_blanks: false,
            pad_bytes: 1,
            truncate_string_null: false,
            line_ending: None,
            null_is_byte: false,
            header_mark: true,
        }
    }
}

/// Decodes `\011` and the like, as delimiters are written in an export.
pub fn decode_octal(text: &str) -> String {
    let mut decoded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        decoded.push_str(before);
        let digits = after.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
        decoded.push(u8::from_str_radix(&after[..digits], 8).map_or('\\', char::from));
        rest = &after[digits..];
    }
    decoded += rest;
    // Several octal bytes may spell one character of UTF-8.
    let bytes: Option<Vec<u8>> = decoded.chars().map(|it| u8::try_from(it).ok().filter(|_| text.is_ascii())).collect();
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or(decoded)
}
