//! What a newer processor offers the hot loops, chosen at run time so that one binary runs on any.

/// Runs `work`, compiled a second time for x86-64 processors that have AVX2 and the bit instructions of that era.
/// Only what is inlined into it gains, so mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn accelerated<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn newer<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt") {
            // SAFETY: the processor has every feature that `newer` is compiled for.
            return unsafe { newer(work) };
        }
    }
    work()
}

/// Asks for a value's memory ahead of its use, so that the misses of a batch overlap.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect on the program, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch(std::ptr::from_ref(value).cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// As [`prefetch`], for a value that will be changed. Memory that another core wrote last then moves in one step.
#[inline(always)]
pub fn prefetch_to_write<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("sse4.2") {
        // SAFETY: it has no effect on the program, and a processor of that era or later obeys or ignores it.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) value, options(readonly, nostack, preserves_flags));
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// The first `8 × N` bytes as little-endian words. What the words hold past the end of `bytes` is arbitrary.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    /// # Safety
    /// The eight bytes must lie in a page that can be read.
    #[inline(always)]
    unsafe fn load<const OFFSET: usize>(start: *const u8) -> u64 {
        let word;
        // SAFETY: as above. It is assembly because Rust's own loads may not pass the end of a slice.
        unsafe {
            std::arch::asm!(
                "mov {}, [{} + {}]", lateout(reg) word, in(reg) start, const OFFSET,
                options(pure, readonly, nostack, preserves_flags)
            );
        }
        word
    }
    #[repr(align(32))]
    struct Nothing([u8; 32]);
    static NOTHING: Nothing = Nothing([0; 32]);
    let (mut start, copy);
    start = std::hint::select_unpredictable(bytes.is_empty(), NOTHING.0.as_ptr(), bytes.as_ptr());
    if start.addr() % 4096 > 4096 - 8 * N {
        std::hint::cold_path();
        copy = exact_words::<N>(bytes);
        start = copy.as_ptr().cast();
    }
    const { assert!(N <= 4) };
    let mut words = [0; N];
    for (at, word) in words.iter_mut().enumerate() {
        // SAFETY: each load stays in `copy`, or in the page of a byte that exists.
        *word = unsafe {
            match at {
                0 => load::<0>(start),
                1 => load::<8>(start),
                2 => load::<16>(start),
                _ => load::<24>(start),
            }
        };
    }
    words
}

/// Other processors may check each access against its allocation.
#[cfg(not(target_arch = "x86_64"))]
pub use exact_words as words;

#[cfg_attr(target_arch = "x86_64", inline(never))]
#[cfg_attr(not(target_arch = "x86_64"), inline(always))]
pub fn exact_words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    std::array::from_fn(|at| {
        let rest = bytes.get(8 * at..).unwrap_or_default();
        let half = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
        match (rest.first_chunk(), rest.first_chunk().zip(rest.last_chunk())) {
            (Some(&word), _) => u64::from_le_bytes(word),
            (None, Some((low, high))) => half(low) | half(high) << (8 * (rest.len() - 4)),
            (None, None) => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        }
    })
}
