//! PowerCenter's code pages.

use std::borrow::Cow;
use std::sync::Arc;

use encoding_rs::{EncoderResult, Encoding};
use hashbrown::HashMap;

use crate::diagnostic::{Diagnostic, Result};

#[derive(Clone, Debug)]
pub enum CodePage {
    Utf8,
    SingleByte(Arc<Table>),
    /// UTF-16 and the East Asian code pages.
    MultiByte(&'static Encoding),
}

/// A character for every byte, so that every byte comes back as it was read.
#[derive(Debug)]
pub struct Table {
    characters: [char; 256],
    bytes: HashMap<char, u8>,
    ebcdic: bool,
    /// As an XML declaration spells it.
    name: String,
}

impl CodePage {
    pub fn named(name: &str) -> Result<Self> {
        let name = name.trim().to_ascii_lowercase();
        if let Some(characters) = crate::value::ebcdic::characters(&name) {
            let name = if name.starts_with("ebcdic") { "IBM037".into() } else { name.to_uppercase() };
            return Ok(Self::table(&name, |byte| characters[usize::from(byte)]));
        }
        if ["", "latin1", "iso-8859-1", "us-ascii", "ascii"].contains(&name.as_str()) {
            return Ok(Self::bytes());
        }
        crate::settings::encoding_named(&name).map(Self::of).ok_or_else(|| {
            Diagnostic::new("unsupported-code-page", format!("the code page {name} is not supported"))
                .remedy("convert the file, and name its code page with --set INSTANCE.encoding=UTF-8")
        })
    }

    pub fn of(encoding: &'static Encoding) -> Self {
        if encoding == encoding_rs::UTF_8 {
            return Self::Utf8;
        }
        if !encoding.is_single_byte() {
            return Self::MultiByte(encoding);
        }
        Self::table(encoding.name(), |byte| {
            let mapped = encoding.decode_without_bom_handling_and_without_replacement(&[byte]).map(Cow::into_owned);
            // A byte that the code page leaves undefined gets a private-use character.
            mapped.and_then(|text| text.chars().next()).or(char::from_u32(0xF700 + u32::from(byte))).unwrap_or_default()
        })
    }

    /// Each byte is the character of that number: Latin-1, and every file in ASCII mode.
    pub fn bytes() -> Self {
        Self::table("ISO-8859-1", char::from)
    }

    fn table(name: &str, character: impl Fn(u8) -> char) -> Self {
        let characters: [char; 256] = std::array::from_fn(|byte| character(byte as u8));
        // Latin-1's control codes are another code page's letters in disguise, so they keep their bytes.
        let controls = (0x80..=0x9F).map(|byte| (char::from(byte), byte));
        Self::SingleByte(Arc::new(Table {
            characters,
            ebcdic: characters[0x40] == ' ',
            name: name.into(),
            bytes: controls.chain(characters.into_iter().zip(0..=255)).collect(),
        }))
    }

    /// ASCII text is the same bytes in this code page, and no other character uses those bytes.
    pub fn extends_ascii(&self) -> bool {
        !matches!(self, Self::MultiByte(_)) && !self.is_ebcdic()
    }

    pub fn is_ebcdic(&self) -> bool {
        matches!(self, Self::SingleByte(table) if table.ebcdic)
    }

    pub fn standard_name(&self) -> &str {
        match self {
            Self::Utf8 => "UTF-8",
            Self::SingleByte(table) => &table.name,
            Self::MultiByte(_) if !self.mark().is_empty() => "UTF-16",
            Self::MultiByte(encoding) => encoding.name(),
        }
    }

    /// The byte-order mark that an XML document in it must start with.
    pub fn mark(&self) -> &'static str {
        if matches!(self, Self::MultiByte(encoding) if encoding.name().starts_with("UTF-16")) { "\u{FEFF}" } else { "" }
    }

    /// The text of `bytes` up to the first that does not decode, and whether there was none.
    pub fn decode<'a>(&self, bytes: &'a [u8], buffer: &'a mut String) -> (&'a str, bool) {
        buffer.clear();
        match self {
            Self::SingleByte(table) if table.ebcdic => {
                buffer.extend(bytes.iter().map(|&byte| table.characters[usize::from(byte)]));
                (buffer, true)
            }
            Self::SingleByte(table) if !bytes.is_ascii() => {
                let mut rest = bytes;
                while !rest.is_empty() {
                    let plain = rest.split_off(..Encoding::ascii_valid_up_to(rest)).unwrap_or_default();
                    buffer.push_str(simdutf8::basic::from_utf8(plain).unwrap_or_default());
                    buffer.extend(rest.split_off_first().map(|&byte| table.characters[usize::from(byte)]));
                }
                (buffer, true)
            }
            Self::MultiByte(encoding) => {
                let mut decoder = encoding.new_decoder_without_bom_handling();
                let whole = decode_stream(&mut decoder, bytes, buffer, true);
                (buffer, whole)
            }
            _ => match simdutf8::basic::from_utf8(bytes) {
                Ok(text) => (text, true),
                Err(_) => (bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()), false),
            },
        }
    }

    /// Appends `text`, or returns the first character that the code page lacks.
    pub fn encode(&self, text: &str, out: &mut Vec<u8>) -> std::result::Result<(), char> {
        match self {
            Self::Utf8 => out.extend_from_slice(text.as_bytes()),
            Self::SingleByte(table) if table.ebcdic => {
                for character in text.chars() {
                    out.push(*table.bytes.get(&character).ok_or(character)?);
                }
            }
            Self::SingleByte(table) => {
                let mut rest = text;
                while !rest.is_empty() {
                    let (plain, tail) = rest.split_at(Encoding::ascii_valid_up_to(rest.as_bytes()));
                    out.extend_from_slice(plain.as_bytes());
                    let mut tail = tail.chars();
                    if let Some(character) = tail.next() {
                        out.push(*table.bytes.get(&character).ok_or(character)?);
                    }
                    rest = tail.as_str();
                }
            }
            Self::MultiByte(encoding) if *encoding == encoding_rs::UTF_16LE => {
                out.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
            }
            Self::MultiByte(encoding) if *encoding == encoding_rs::UTF_16BE => {
                out.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
            }
            Self::MultiByte(encoding) => {
                let mut encoder = encoding.new_encoder();
                out.reserve(encoder.max_buffer_length_from_utf8_without_replacement(text.len()).unwrap_or(0));
                let (result, _) = encoder.encode_from_utf8_to_vec_without_replacement(text, out, true);
                if let EncoderResult::Unmappable(character) = result {
                    return Err(character);
                }
            }
        }
        Ok(())
    }
}

/// Appends the next piece of a stream to `out`. `false` if it holds bytes that do not decode.
pub(super) fn decode_stream(decoder: &mut encoding_rs::Decoder, bytes: &[u8], out: &mut String, last: bool) -> bool {
    out.reserve(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0));
    decoder.decode_to_string_without_replacement(bytes, out, last).0 == encoding_rs::DecoderResult::InputEmpty
}
