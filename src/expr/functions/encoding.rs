//! Digests, encodings, compression and encryption.

use std::cell::RefCell;
use std::io::Read;

use aes::Aes128;
use aes::cipher::{Array, BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::bufread::ZlibDecoder;
use flate2::{Compress, Compression, FlushCompress, Status};
use md5::{Digest, Md5};
use sha2::Sha256;

use super::prelude::*;
use super::text::LONGEST;
use crate::expr::lift::utf8;

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "MD5",
        parameters: "value",
        doc: "The digest, as 32 lower-case hexadecimal digits. In this family a string stands for its bytes in UTF-8, \
              or in ASCII mode for the bytes that were read.",
        examples: &[("MD5('')", "'d41d8cd98f00b204e9800998ecf8427e'")],
        bind: |site| of_bytes(site, Type::String, |bytes, context| hexadecimal(&Md5::digest(bytes), LOWER, context)),
    },
    Function {
        name: "SHA256",
        parameters: "value",
        doc: "The digest, as 64 lower-case hexadecimal digits.",
        examples: &[("SUBSTR(SHA256(''), 1, 12)", "'e3b0c44298fc'")],
        bind: |site| of_bytes(site, Type::String, |bytes, context| hexadecimal(&Sha256::digest(bytes), LOWER, context)),
    },
    Function {
        name: "CRC32",
        parameters: "value",
        doc: "The check value of zlib, unsigned.",
        examples: &[("CRC32('123456789')", "3421780262")],
        bind: |site| of_bytes(site, Type::Bigint, |bytes, _| Ok(Value::Integer(crc32fast::hash(bytes).into()))),
    },
    Function {
        name: "ENC_BASE64",
        parameters: "value",
        doc: "The bytes in Base64, padded, on one line.",
        examples: &[("ENC_BASE64('quay')", "'cXVheQ=='")],
        bind: |site| {
            of_bytes(site, Type::String, |bytes, context| {
                let text = context.arena.alloc_slice_fill_copy(bytes.len().div_ceil(3) * 4, 0);
                STANDARD.encode_slice(bytes, text).map_err(|_| overflow())?;
                utf8(text)
            })
        },
    },
    Function {
        name: "DEC_BASE64",
        parameters: "text",
        doc: "The Binary that Base64 text stands for. White space is skipped, and other stray text is a row error.",
        examples: &[("ENC_HEX(DEC_BASE64('AP8 ='))", "'00FF'"), ("DEC_BASE64('A?')", "error")],
        bind: |site| {
            of_bytes(site.fallible(), Type::Binary, |text, context| {
                let mut compact = context.buffer(text.len());
                compact.extend(text.iter().filter(|byte| !byte.is_ascii_whitespace()));
                let bytes = context.arena.alloc_slice_fill_copy(base64::decoded_len_estimate(compact.len()), 0);
                let length =
                    STANDARD.decode_slice(&compact, bytes).map_err(|_| RowError::skip("the text is not Base64"))?;
                Ok(Value::Binary(&bytes[..length]))
            })
        },
    },
    Function {
        name: "ENC_HEX",
        parameters: "value",
        doc: "The bytes as upper-case hexadecimal digits.",
        examples: &[("ENC_HEX('né')", "'6EC3A9'")],
        bind: |site| of_bytes(site, Type::String, |bytes, context| hexadecimal(bytes, UPPER, context)),
    },
    Function {
        name: "DEC_HEX",
        parameters: "text",
        doc: "The Binary that pairs of hexadecimal digits stand for.",
        examples: &[("ENC_BASE64(DEC_HEX('00ff'))", "'AP8='"), ("DEC_HEX('0')", "error")],
        bind: |site| {
            of_bytes(site.fallible(), Type::Binary, |text, context| {
                let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
                let byte = |index: usize| Some((digit(2 * index)? << 4 | digit(2 * index + 1)?) as u8);
                let bytes =
                    context.arena.alloc_slice_try_fill_with(text.len().div_ceil(2), |index| byte(index).ok_or(()));
                Ok(Value::Binary(bytes.map_err(|()| RowError::skip("the text is not pairs of hexadecimal digits"))?))
            })
        },
    },
    Function {
        name: "COMPRESS",
        parameters: "value",
        doc: "The bytes as a zlib stream.",
        examples: &[("BINARY_LENGTH(COMPRESS(RPAD('', 900))) < 40", "1")],
        bind: |site| of_bytes(site.fallible(), Type::Binary, compress),
    },
    Function {
        name: "DECOMPRESS",
        parameters: "binary [, precision]",
        doc: "The Binary that a zlib stream holds. `precision` changes nothing: the receiving port cuts the value.",
        examples: &[("ENC_HEX(DECOMPRESS(COMPRESS('AB')))", "'4142'"), ("DECOMPRESS(DEC_HEX('4142'))", "error")],
        bind: |site| {
            let mut site = site.takes(&[Bytes, Whole])?.fallible();
            site.arguments.truncate(1);
            of_bytes(site, Type::Binary, |bytes, context| read_all(ZlibDecoder::new(bytes), context))
        },
    },
    Function {
        name: "AES_ENCRYPT",
        parameters: "value, key",
        doc: "The bytes under AES-128 in ECB mode, with PKCS #7 padding. The key is cut or filled with zeros to 16 bytes.",
        examples: &[("BINARY_LENGTH(AES_ENCRYPT('quay', 'tide'))", "16")],
        bind: |site| {
            with_cipher(site, Type::Binary, |bytes, cipher, _, context| {
                let padding = BLOCK - bytes.len() % BLOCK;
                let sealed = context.arena.alloc_slice_fill_copy(bytes.len() + padding, padding as u8);
                sealed[..bytes.len()].copy_from_slice(bytes);
                cipher.encrypt_blocks(Array::slice_as_chunks_mut(sealed).0);
                Ok(Value::Binary(sealed))
            })
        },
    },
    Function {
        name: "AES_DECRYPT",
        parameters: "binary, key",
        doc: "The string that `AES_ENCRYPT` was given. A value that does not decrypt to text is a row error.",
        examples: &[
            ("AES_DECRYPT(AES_ENCRYPT('quay', 'tide'), 'tide')", "'quay'"),
            ("AES_DECRYPT(AES_ENCRYPT('quay', 'tide'), 'ebb')", "error"),
        ],
        bind: |site| with_cipher(site.fallible(), Type::String, decrypt),
    },
];

const LOWER: &[u8; 16] = b"0123456789abcdef";
const UPPER: &[u8; 16] = b"0123456789ABCDEF";
const BLOCK: usize = 16;

#[inline]
pub(super) fn bytes_of<'a>(value: &Value<'a>, is_ascii: bool, context: &Context<'a>) -> &'a [u8] {
    match *value {
        Value::String(text) if is_ascii && !text.is_ascii() => {
            let mut bytes = context.buffer(text.len());
            bytes.extend(text.chars().map(|character| character as u8));
            bytes.into_bump_slice()
        }
        _ => value.bytes(),
    }
}

pub(super) fn of_bytes(
    site: Site,
    ty: Type,
    function: for<'a> fn(&'a [u8], &Context<'a>) -> Outcome<'a>,
) -> Checked<Expr> {
    let is_ascii = site.language.is_ascii();
    site.takes(&[Bytes])?.strict(ty, move |[value], context| {
        let bytes = bytes_of(value, is_ascii, context);
        super::within_limit(bytes.len())?;
        function(bytes, context)
    })
}

fn hexadecimal<'a>(bytes: &[u8], digits: &[u8; 16], context: &Context<'a>) -> Outcome<'a> {
    let pairs = bytes.iter().map(|byte| [digits[usize::from(byte >> 4)], digits[usize::from(byte & 15)]]);
    utf8(context.arena.alloc_slice_fill_iter(pairs).as_flattened())
}

fn compress<'a>(bytes: &[u8], context: &Context<'a>) -> Outcome<'a> {
    thread_local! {
        static STATE: RefCell<Compress> = RefCell::new(Compress::new(Compression::default(), true));
    }
    // No stream is longer than this.
    let stream = context.arena.alloc_slice_fill_copy(bytes.len() + bytes.len() / 8 + 64, 0);
    STATE.with_borrow_mut(|state| {
        state.reset();
        match state.compress(bytes, stream, FlushCompress::Finish) {
            Ok(Status::StreamEnd) if state.total_out() <= LONGEST as u64 => {
                Ok(Value::Binary(&stream[..state.total_out() as usize]))
            }
            _ => Err(RowError::skip("the result is longer than a port can hold")),
        }
    })
}

fn read_all<'a>(stream: impl Read, context: &Context<'a>) -> Outcome<'a> {
    let mut bytes = Vec::new();
    match stream.take(LONGEST as u64 + 1).read_to_end(&mut bytes) {
        Ok(length) if length as i64 <= LONGEST => Ok(context.keep(Value::Binary(&bytes))),
        Ok(_) => Err(RowError::skip("the result is longer than a port can hold")),
        Err(why) => Err(RowError::skip(format!("the value is not a zlib stream: {why}"))),
    }
}

/// Takes the bytes, the cipher, and whether the mode is ASCII.
type Keyed = for<'a> fn(&[u8], &Aes128, bool, &Context<'a>) -> Outcome<'a>;

fn with_cipher(site: Site, ty: Type, function: Keyed) -> Checked<Expr> {
    let is_ascii = site.language.is_ascii();
    site.takes(&[Bytes])?.strict(ty, move |[value, key], context| {
        let key = bytes_of(key, is_ascii, context);
        let cipher = Aes128::new(&Array::from_fn(|at| key.get(at).copied().unwrap_or(0)));
        function(bytes_of(value, is_ascii, context), &cipher, is_ascii, context)
    })
}

fn decrypt<'a>(sealed: &[u8], cipher: &Aes128, is_ascii: bool, context: &Context<'a>) -> Outcome<'a> {
    let bytes = context.arena.alloc_slice_copy(sealed);
    cipher.decrypt_blocks(Array::slice_as_chunks_mut(bytes).0);
    let padding =
        bytes.last().copied().filter(|&last| (1..=BLOCK).contains(&last.into()) && bytes.len().is_multiple_of(BLOCK));
    match padding.and_then(|padding| bytes.strip_suffix(&[padding; BLOCK][..padding.into()])) {
        Some(plain) if is_ascii => context.collected(plain.len(), plain.iter().copied().map(char::from)),
        Some(plain) => utf8(plain),
        None => Err(RowError::skip("AES_DECRYPT was given the wrong key, or a value that offcenter did not encrypt")),
    }
}
