//! Finds the rows and fields of delimited text, 64 bytes at a time.

use wide::u8x16;

use crate::diagnostic::{Diagnostic, Result};
use crate::settings::FileFormat;
use crate::value::processor::accelerated;

/// The characters that give a delimited file its shape.
#[derive(Clone, Debug)]
pub struct Dialect {
    /// Any one of these ends a field.
    delimiters: Vec<String>,
    consecutive_as_one: bool,
    pub newline: u8,
    pub quote: Option<u8>,
    escape: Option<u8>,
    keep_escape: bool,
    /// Every separator is one byte.
    simple: bool,
    /// The length of every delimiter, where that is fixed and none can overlap the next.
    pub stride: Option<usize>,
}

/// Where the fields of a block lie.
#[derive(Default)]
pub struct Index {
    /// The end of every field.
    pub ends: Vec<u32>,
    /// Empty lines too.
    pub lines: Vec<Line>,
    /// A field may hold an escape, a doubled quote, or text after its closing quote.
    pub irregular: bool,
    /// Some field is in quotes.
    pub quoted: bool,
    /// For each line, the index in `ends` of its last field.
    last_fields: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub start: u32,
    /// Before the line end.
    pub end: u32,
    /// The index of its first field in [`Index::ends`].
    pub first: u32,
    pub fields: u32,
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }
}

/// What carries over from one word to the next.
#[derive(Default)]
struct State {
    inside: bool,
    /// A quote opens only here: at a field's start, or as the second of a doubled pair.
    opens_at: usize,
    /// Bytes before this belong to a delimiter or an escape.
    resume_at: usize,
    irregular: bool,
}

#[inline(always)]
fn matches(word: &[u8; 64], byte: u8) -> u64 {
    let wanted = u8x16::splat(byte);
    let (lanes, _) = word.as_chunks::<16>();
    (0..4).fold(0, |mask, i| mask | u64::from(u8x16::from_array(lanes[i]).simd_eq(wanted).to_bitmask()) << (16 * i))
}

/// Each bit becomes the parity of the bits up to it.
fn running_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].iter().fold(bits, |bits, shift| bits ^ (bits << shift))
}

impl Dialect {
    pub fn new(format: &FileFormat) -> Result<Self> {
        let refuse = |why: &str| {
            Diagnostic::new("bad-file-format", why)
                .remedy("set delimiter, quote or escape with --set INSTANCE.KEY=VALUE")
        };
        let ascii = |character: char| {
            u8::try_from(character)
                .ok()
                .filter(u8::is_ascii)
                .ok_or_else(|| refuse("the row delimiter, quote and escape must be ASCII characters"))
        };
        let delimiters: Vec<String> = match format.delimiters_as_and {
            true => vec![format.delimiters.clone()],
            false => format.delimiters.chars().map(String::from).collect(),
        };
        let specials = [Some(format.row_delimiter), format.quote, format.escape];
        if format.delimiters.is_empty() || specials.iter().flatten().any(|&c| format.delimiters.contains(c)) {
            return Err(refuse("the delimiter must be set, and differ from the row delimiter, quote and escape"));
        }
        let stride = delimiters[0].len();
        let regular = |it: &String| it.len() == stride && !it.as_bytes()[1..].contains(&it.as_bytes()[0]);
        Ok(Self {
            stride: (!format.consecutive_delimiters_as_one && delimiters.iter().all(regular)).then_some(stride),
            simple: !format.consecutive_delimiters_as_one && delimiters.iter().all(|delimiter| delimiter.len() == 1),
            delimiters,
            consecutive_as_one: format.consecutive_delimiters_as_one,
            newline: ascii(format.row_delimiter)?,
            quote: format.quote.map(ascii).transpose()?,
            // A quote that escapes itself is a doubled quote.
            escape: format.escape.filter(|&escape| Some(escape) != format.quote).map(ascii).transpose()?,
            keep_escape: format.keep_escape,
        })
    }

    /// Rows can be told apart before the text is decoded.
    pub fn is_ascii(&self) -> bool {
        self.delimiters.iter().all(|delimiter| delimiter.is_ascii())
    }

    /// Where each field is the text between two separators, in quotes or not: a separator's length, and the quote if
    /// some field has it.
    pub fn regular(&self, index: &Index) -> Option<(usize, Option<u8>)> {
        self.stride.filter(|_| !index.irregular).map(|stride| (stride, self.quote.filter(|_| index.quoted)))
    }

    fn delimiter_length(&self, text: &[u8]) -> Option<usize> {
        let starts = |delimiter: &&String| {
            text.len() >= delimiter.len() && delimiter.bytes().zip(text).all(|(wanted, &byte)| wanted == byte)
        };
        self.delimiters.iter().find(starts).map(String::len)
    }

    /// Where the field after the one that ends at `end` starts.
    #[inline(always)]
    pub fn next_field(&self, text: &[u8], end: usize) -> usize {
        if self.simple {
            return end + 1;
        }
        let mut start = end;
        while let Some(length) = self.delimiter_length(&text[start..]) {
            start += length;
            if !self.consecutive_as_one {
                break;
            }
        }
        start
    }

    /// Calls `found` with each word's offset, the field ends in it, and those of them that end a row.
    #[inline(always)]
    fn scan(&self, text: &[u8], mut found: impl FnMut(usize, u64, u64)) -> State {
        let (words, tail) = text.as_chunks::<64>();
        let mut last = [0; 64];
        last[..tail.len()].copy_from_slice(tail);
        let mut state = State::default();
        let first_bytes: Vec<u8> = self.delimiters.iter().map(|delimiter| delimiter.as_bytes()[0]).collect();
        let mut first = 0;
        if let (true, &[delimiter]) = (self.simple, &first_bytes[..])
            && [self.quote, self.escape].into_iter().flatten().all(|byte| memchr::memchr(byte, text).is_none())
        {
            // With nothing to hide a separator, no word depends on the one before.
            for (number, word) in words.iter().enumerate() {
                let newlines = matches(word, self.newline);
                found(number * 64, newlines | matches(word, delimiter), newlines);
            }
            first = words.len();
        }
        for number in first..=words.len() {
            let base = number * 64;
            let (word, valid) = words.get(number).map_or((&last, (1 << tail.len()) - 1), |word| (word, u64::MAX));
            let newlines = matches(word, self.newline) & valid;
            let separators = first_bytes.iter().fold(newlines, |mask, &byte| mask | matches(word, byte)) & valid;
            let [quotes, escapes] = [self.quote, self.escape].map(|byte| byte.map_or(0, |b| matches(word, b) & valid));
            let regular = self.simple && escapes == 0 && state.resume_at <= base;
            let ends = regular
                .then(|| state.by_parity(base, separators, quotes))
                .flatten()
                .or_else(|| (quotes == 0).then(|| self.by_string(text, base, newlines, &mut state)).flatten())
                .unwrap_or_else(|| self.byte_by_byte(text, base, separators | quotes | escapes, &mut state));
            found(base, ends, ends & newlines);
        }
        state
    }

    /// The field ends of a word with no quote in it, where the delimiter is one string; else `None`.
    #[inline(always)]
    fn by_string(&self, text: &[u8], base: usize, newlines: u64, state: &mut State) -> Option<u64> {
        let ([delimiter], Some(stride), None, false) = (&self.delimiters[..], self.stride, self.escape, state.inside)
        else {
            return None;
        };
        let mut starts = u64::MAX;
        for (offset, byte) in delimiter.bytes().enumerate() {
            starts &= matches(text.get(base + offset..)?.first_chunk()?, byte);
        }
        if let Some(last) = (starts | newlines).checked_ilog2() {
            let next = base + last as usize + if newlines >> last == 1 { 1 } else { stride };
            (state.opens_at, state.resume_at) = (next, next);
        }
        Some(starts | newlines)
    }

    /// The rule in full: a quote opens a field only as its first character.
    fn byte_by_byte(&self, text: &[u8], base: usize, mut candidates: u64, state: &mut State) -> u64 {
        let mut ends = 0;
        while candidates != 0 {
            let bit = candidates.trailing_zeros();
            candidates &= candidates - 1;
            let at = base + bit as usize;
            let byte = Some(text[at]);
            if at < state.resume_at {
            } else if byte == self.escape {
                let next = &text[at + 1..];
                let quote = || (next.first().copied() == self.quote).then_some(1);
                let escaped = if state.inside { quote() } else { self.delimiter_length(next) };
                state.resume_at = at + 1 + escaped.unwrap_or(0);
                state.irregular = true;
            } else if byte == self.quote {
                state.irregular |= !state.inside && (at != state.opens_at || at > 0 && Some(text[at - 1]) == byte);
                (state.inside, state.opens_at) = if state.inside { (false, at + 1) } else { (at == state.opens_at, 0) };
            } else if !state.inside {
                let next = if text[at] == self.newline { at + 1 } else { self.next_field(text, at) };
                if next > at {
                    ends |= 1 << bit;
                    (state.opens_at, state.resume_at) = (next, next);
                }
            }
        }
        ends
    }

    /// The length of the whole rows at the start of `text`.
    pub fn whole_rows(&self, text: &[u8]) -> usize {
        if self.quote.is_none_or(|quote| memchr::memchr(quote, text).is_none()) {
            return memchr::memrchr(self.newline, text).map_or(0, |at| at + 1);
        }
        let mut length = 0;
        self.scan(text, |base, _, newlines| {
            if newlines != 0 {
                length = base + 64 - newlines.leading_zeros() as usize;
            }
        });
        length
    }

    /// Indexes the whole rows of `text`.
    pub fn index(&self, text: &[u8], index: &mut Index) {
        accelerated(
            #[inline(always)]
            || self.fill(text, index),
        );
    }

    #[inline(always)]
    fn fill(&self, text: &[u8], index: &mut Index) {
        let Index { ends, lines, last_fields, .. } = index;
        let mut count = 0;
        last_fields.clear();
        let state = self.scan(
            text,
            #[inline(always)]
            |base, mut bits, mut newlines| {
                while newlines != 0 {
                    last_fields.push(count as u32 + (bits & (newlines - 1) & !newlines).count_ones());
                    newlines &= newlines - 1;
                }
                if ends.len() < count + 64 {
                    ends.resize(2 * count + 64, 0);
                }
                let mut at = count;
                count += bits.count_ones() as usize;
                // Eight at a time, past the last if need be, because a branch for each would be mispredicted.
                while at < count {
                    for end in &mut ends[at..at + 8] {
                        *end = base as u32 + bits.trailing_zeros();
                        bits &= bits.wrapping_sub(1);
                    }
                    at += 8;
                }
            },
        );
        lines.clear();
        let (mut start, mut first) = (0, 0);
        lines.extend(last_fields.iter().map(|&last| {
            let newline = ends[last as usize];
            let crlf = self.newline == b'\n' && newline > start && text[newline as usize - 1] == b'\r';
            let line = Line { start, end: newline - u32::from(crlf), first, fields: last - first + 1 };
            ends[last as usize] = line.end;
            (start, first) = (newline + 1, last + 1);
            line
        }));
        index.irregular = state.irregular;
        index.quoted = self.quote.is_some_and(|quote| memchr::memchr(quote, text).is_some());
    }

    /// A field's value where quotes and escapes have to be taken out one by one. Gives whether text follows its
    /// closing quote, which is no part of the value.
    pub fn unquote(&self, field: &str, value: &mut bumpalo::collections::String<'_>) -> bool {
        let quote = self.quote.map(char::from).filter(|&quote| field.starts_with(quote));
        let mut rest = field[usize::from(quote.is_some())..].chars();
        while let Some(character) = rest.next() {
            let before_quote = quote.is_some_and(|quote| rest.as_str().starts_with(quote));
            if Some(character) == quote {
                if !before_quote {
                    return !rest.as_str().trim().is_empty();
                }
                value.extend(rest.next());
            } else if Some(character) == self.escape.map(char::from)
                && (before_quote || quote.is_none() && self.delimiter_length(rest.as_str().as_bytes()).is_some())
            {
                value.extend(self.keep_escape.then_some(character).into_iter().chain(rest.next()));
            } else {
                value.push(character);
            }
        }
        false
    }
}

impl State {
    /// The field ends of a word in which every quote is where RFC 4180 would put it; else `None`.
    #[inline(always)]
    fn by_parity(&mut self, base: usize, separators: u64, quotes: u64) -> Option<u64> {
        let carried = if self.inside { u64::MAX } else { 0 };
        let inside = if quotes == 0 { carried } else { running_parity(quotes) ^ carried };
        let (ends, closing, opening) = (separators & !inside, quotes & !inside, quotes & inside);
        if opening & !((ends | closing) << 1 | u64::from(self.opens_at == base)) != 0 {
            return None;
        }
        // A quote that opens a word, and not a field, is the second of a doubled pair.
        self.irregular |= opening & (closing << 1 | u64::from(self.resume_at != base)) != 0;
        self.inside = inside >> 63 != 0;
        self.opens_at = if (ends | closing) >> 63 != 0 { base + 64 } else { 0 };
        self.resume_at = if ends >> 63 != 0 { base + 64 } else { 0 };
        Some(ends)
    }
}
