//! The text files that have no definition in an export: parameter files, file lists, scripts and the settings.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use crate::diagnostic::{Diagnostic, Result};

/// The encoding of one of PowerCenter's code pages, by that name or a standard one.
pub fn encoding_named(name: &str) -> Option<&'static Encoding> {
    let name = name.trim().to_ascii_lowercase();
    let label = match name.as_str() {
        "ms932" | "japansjis" => "shift_jis".into(),
        "ms936" => "gbk".into(),
        "ms949" => "euc-kr".into(),
        "ms950" => "big5".into(),
        "japaneuc" => "euc-jp".into(),
        _ => name.strip_prefix("ms").map_or(name.clone(), |number| format!("windows-{number}")),
    };
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// What such a file is in, unless a byte-order mark says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct TextEncoding(&'static Encoding);

impl Default for TextEncoding {
    fn default() -> Self {
        Self(UTF_8)
    }
}

impl TryFrom<String> for TextEncoding {
    type Error = String;

    fn try_from(name: String) -> std::result::Result<Self, String> {
        encoding_named(&name).map(Self).ok_or_else(|| format!("the code page {name} is not supported"))
    }
}

impl TextEncoding {
    /// The text, and whether U+FFFD stands in it for bytes that do not decode.
    pub fn lossy(self, bytes: &[u8]) -> (Cow<'_, str>, bool) {
        let (text, _, malformed) = self.0.decode(bytes);
        (text, malformed)
    }

    /// `what` names the file.
    pub fn decode(self, bytes: &[u8], what: impl std::fmt::Display) -> Result<String> {
        match self.lossy(bytes) {
            // UTF-16 without its mark decodes as UTF-8, with a NUL beside each letter.
            (text, false) if !text.contains('\0') => Ok(text.into_owned()),
            _ => Err(self.refuse(what)),
        }
    }

    pub fn refuse(self, what: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::new("undecodable", format!("{what} is not text in {}", self.0.name()))
    }
}

/// The remedy for a file that is read in the service's code page.
pub const SERVICE_CODE_PAGE: &str =
    "save it as UTF-8, or name its code page with `code-page = \"MS1252\"` under [service] in offcenter.toml";

/// The names in a file list, a line each. `list` names it.
pub fn listed_names(bytes: &[u8], encoding: TextEncoding, list: impl std::fmt::Display) -> Result<Vec<String>> {
    let text = encoding.decode(bytes, format_args!("the file list {list}")).map_err(|problem| {
        problem.remedy(
            "name its code page, as in --set INSTANCE.list-encoding=MS1252; if it holds the rows themselves, use \
             --set INSTANCE.file-list=no",
        )
    })?;
    // Windows' Copy as path puts a name in quotes.
    let unquoted = |name: &str| name.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(name).to_owned();
    Ok(text.split(['\r', '\n']).map(str::trim).filter(|name| !name.is_empty()).map(unquoted).collect())
}
