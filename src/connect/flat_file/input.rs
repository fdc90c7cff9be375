//! Cuts one file into blocks of whole rows.

use std::io::{self, Read};

use super::scan::Dialect;
use crate::connect::CodePage;
use crate::connect::code_page::decode_stream;
use crate::connect::supply::unreadable;
use crate::diagnostic::{Diagnostic, Result};

/// Small, because most files that come in thousands are short.
const FIRST_READ: usize = 4096;

/// A file's bytes, decoded early where its code page could hide a delimiter.
pub struct Input {
    name: String,
    stream: Box<dyn Read + Send>,
    /// What the blocks are in.
    pub code_page: CodePage,
    early: Option<Early>,
    /// Read, but not yet part of a block.
    pending: Vec<u8>,
    ended: bool,
    undecodable: bool,
}

enum Early {
    Whole(CodePage),
    Stream(encoding_rs::Decoder),
}

pub fn undecodable(name: &str) -> Diagnostic {
    Diagnostic::new("undecodable", format!("{name} holds bytes that are not text in its code page"))
        .remedy("name the file's code page, as in --set INSTANCE.encoding=MS1252")
}

pub fn unclosed_quote(name: &str) -> Diagnostic {
    Diagnostic::new("unclosed-quote", format!("{name} has a quote that never closes"))
        .remedy("mend the row, or read quotes as data with --set INSTANCE.quote=none")
}

impl Input {
    /// With `honour_mark`, a byte-order mark outranks `declared`. A fixed-width file has no `dialect`, and keeps its bytes.
    pub fn open(
        name: &str,
        stream: Box<dyn Read + Send>,
        declared: &CodePage,
        honour_mark: bool,
        dialect: Option<&Dialect>,
    ) -> Result<Self> {
        let (mut stream, mut head) = (io::BufReader::with_capacity(FIRST_READ, stream), Vec::new());
        stream.by_ref().take(3).read_to_end(&mut head).map_err(|error| unreadable(name, error))?;
        let mark = encoding_rs::Encoding::for_bom(&head).filter(|_| honour_mark);
        head.drain(..mark.map_or(0, |(_, length)| length));
        let (code_page, early) = match mark.map_or_else(|| declared.clone(), |(encoding, _)| CodePage::of(encoding)) {
            CodePage::MultiByte(encoding) if dialect.is_some() || !matches!(declared, CodePage::MultiByte(_)) => {
                (CodePage::Utf8, Some(Early::Stream(encoding.new_decoder_without_bom_handling())))
            }
            single @ CodePage::SingleByte(_) if dialect.is_some_and(|it| !it.is_ascii() || single.is_ebcdic()) => {
                (CodePage::Utf8, Some(Early::Whole(single)))
            }
            code_page => (code_page, None),
        };
        let stream = Box::new(io::Cursor::new(head).chain(stream));
        Ok(Self { name: name.into(), stream, code_page, early, pending: Vec::new(), ended: false, undecodable: false })
    }

    /// Appends about `size` more bytes to `out`.
    fn read(&mut self, out: &mut Vec<u8>, size: usize) -> Result<()> {
        let mut raw = Vec::new();
        let into = if self.early.is_some() { &mut raw } else { &mut *out };
        let start = into.len();
        into.resize(start + size, 0);
        let mut filled = start;
        while filled < into.len() && !self.ended {
            match self.stream.read(&mut into[filled..]) {
                Ok(count) => (filled, self.ended) = (filled + count, count == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(unreadable(&self.name, error)),
            }
        }
        into.truncate(filled);
        let mut text = String::new();
        match &mut self.early {
            Some(Early::Whole(code_page)) => {
                // A mainframe ends its lines with NL, and other systems' EBCDIC with LF.
                raw.iter_mut().filter(|byte| **byte == 0x15 && code_page.is_ebcdic()).for_each(|byte| *byte = 0x25);
                out.extend_from_slice(code_page.decode(&raw, &mut text).0.as_bytes());
            }
            Some(Early::Stream(decoder)) => {
                self.undecodable = !decode_stream(decoder, &raw, &mut text, self.ended);
                self.ended |= self.undecodable;
                out.extend_from_slice(text.as_bytes());
            }
            None => {}
        }
        Ok(())
    }

    /// The file's next bytes, which stay unread.
    pub fn peek(&mut self, size: usize) -> Result<&[u8]> {
        let mut pending = std::mem::take(&mut self.pending);
        while pending.len() < size && !self.ended {
            let step = pending.len().max(FIRST_READ);
            self.read(&mut pending, step)?;
        }
        self.pending = pending;
        Ok(&self.pending)
    }

    /// Replaces `block` with the next whole rows: about `size` bytes, or none at the end. A `size` of 1 is one row.
    pub fn next_block(
        &mut self,
        block: &mut Vec<u8>,
        dialect: &Dialect,
        size: usize,
        longest_row: usize,
    ) -> Result<()> {
        block.clear();
        block.append(&mut self.pending);
        let mut wanted = size;
        loop {
            if block.len() < wanted && !self.ended {
                self.read(block, wanted - block.len())?;
            }
            let last = self.ended && block.len() <= wanted;
            if last && !self.undecodable && block.last().is_some_and(|&byte| byte != dialect.newline) {
                block.push(dialect.newline);
            }
            let mut length = dialect.whole_rows(if last { block } else { &block[..wanted.min(block.len())] });
            while size == 1
                && let shorter @ 1.. = dialect.whole_rows(&block[..length.saturating_sub(1)])
            {
                length = shorter;
            }
            if length > 0 || last && block.is_empty() && !self.undecodable {
                self.pending.extend_from_slice(&block[length..]);
                block.truncate(length);
                return Ok(());
            }
            if last && self.undecodable {
                return Err(undecodable(&self.name));
            }
            if last || wanted > longest_row {
                return Err(self.unended(block.contains(&dialect.newline), longest_row));
            }
            wanted = (wanted * 2).min(longest_row + 1);
        }
    }

    pub fn unended(&self, in_quotes: bool, longest_row: usize) -> Diagnostic {
        match in_quotes {
            true => unclosed_quote(&self.name),
            false => {
                let limit = bytesize::ByteSize(longest_row as u64);
                Diagnostic::new("row-too-long", format!("{} has a row longer than the limit of {limit}", self.name))
                    .remedy("check that it is a delimited file, and its row delimiter")
            }
        }
    }

    /// Replaces `block` with at least `size` of the next bytes. Gives `true` if they are the last.
    pub fn fill(&mut self, block: &mut Vec<u8>, size: usize) -> Result<bool> {
        block.clear();
        block.append(&mut self.pending);
        while block.len() < size && !self.ended {
            self.read(block, size - block.len())?;
        }
        if self.undecodable { Err(undecodable(&self.name)) } else { Ok(self.ended) }
    }

    /// Puts back the end of a block.
    pub fn unread(&mut self, bytes: &[u8]) {
        self.pending.splice(..0, bytes.iter().copied());
    }
}
