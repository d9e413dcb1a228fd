//! Shuffles between an array of records and a vector for each field.

use callpipe_ir::{Builder, Value};

/// The vector whose lane `n` is lane `source(n)` of `vectors`, laid end to end.
fn pick(code: &mut Builder, vectors: &[Value], source: impl Fn(u32) -> u32) -> Value {
    let count = code.vector_type_of(vectors[0]).count();
    let mut picked = vectors[0];
    for (index, &vector) in (0..).zip(vectors).skip(1) {
        let choose = |lane| match source(lane) {
            from if from / count == index => count + from % count,
            from if from < count && index == 1 => from,
            _ => lane,
        };
        picked = code.shuffle(
            picked,
            vector,
            (0..count).map(|lane| choose(lane) as u16).collect(),
        );
    }
    picked
}

/// One field of the records that `parts` hold. There are as many fields as parts.
pub fn field_of(code: &mut Builder, parts: &[Value], field: u32) -> Value {
    let fields = parts.len() as u32;
    if fields > 2 && fields.is_multiple_of(2) {
        // Taking every other lane is what processors do best, and several fields share that step.
        let halves: Vec<_> = parts
            .chunks(2)
            .map(|pair| field_of(code, pair, field % 2))
            .collect();
        return field_of(code, &halves, field / 2);
    }
    pick(code, parts, |lane| lane * fields + field)
}

/// The records that have these `fields`, in as many vectors.
pub fn records_of(code: &mut Builder, fields: &[Value]) -> Vec<Value> {
    let (count, length) = (code.vector_type_of(fields[0]).count(), fields.len() as u32);
    if length > 2 && length.is_multiple_of(2) {
        let [even, odd] = [0, 1].map(|first| {
            let some: Vec<_> = fields.iter().copied().skip(first).step_by(2).collect();
            records_of(code, &some)
        });
        return even
            .into_iter()
            .zip(odd)
            .flat_map(|(even, odd)| records_of(code, &[even, odd]))
            .collect();
    }
    let source = |position: u32| position % length * count + position / length;
    (0..length)
        .map(|part| pick(code, fields, |lane| source(part * count + lane)))
        .collect()
}
