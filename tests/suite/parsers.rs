//! The fuzz targets, on seeded mutations of the files in `fuzz/seeds`. `MUTATIONS=N` tries more.

use offcenter::fuzzing;

fn seeds(target: &str) -> Vec<Vec<u8>> {
    let files = std::fs::read_dir(format!("fuzz/seeds/{target}")).unwrap();
    let mut seeds: Vec<_> = files.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    if target == "expression" {
        let examples = include_str!("../../docs/functions.md").lines().filter_map(|line| line.split_once("  -- "));
        seeds.extend(examples.map(|(example, _)| example.into()));
    }
    seeds.sort();
    seeds
}

fn mutated(seeds: &[Vec<u8>], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut data = random.choice(seeds).unwrap().clone();
    for _ in 0..random.usize(1..4) {
        let other = random.choice(seeds).unwrap();
        let (at, from) = (random.usize(..=data.len()), random.usize(..other.len()));
        let piece = &other[from..other.len().min(from + random.usize(..12))];
        let (removed, added) = match random.u8(..4) {
            0 => (1, &[random.u8(..)][..]),
            1 => (piece.len(), piece),
            2 => (0, piece),
            _ => (piece.len(), &[][..]),
        };
        data.splice(at..data.len().min(at + removed), added.iter().copied());
    }
    data
}

fn holds(target: &str, check: fn(&[u8]), usual: usize) {
    let (seeds, mut random) = (seeds(target), fastrand::Rng::with_seed(7));
    let count = std::env::var("MUTATIONS").map_or(usual, |count| count.parse().unwrap());
    for data in seeds.iter().cloned().chain((0..count).map(|_| mutated(&seeds, &mut random))) {
        assert!(std::panic::catch_unwind(|| check(&data)).is_ok(), "{target} fails on {}", data.escape_ascii());
    }
}

macro_rules! targets {
    ($($target:ident: $count:literal),*) => {$(
        #[test]
        fn $target() {
            holds(stringify!($target), fuzzing::$target, $count);
        }
    )*};
}

targets!(expression: 2000, format_string: 5000, delimited: 200, fixed_width: 200, cobol: 300, parameter_file: 500, pmcmd: 500);
