//! PTX of any size, in shapes that each load one part of the compiler. The kernel is called `k`, and takes an address.

/// A name, and what writes the module for some count.
pub type Shape = (&'static str, fn(usize) -> String);

/// Real programs grow in these ways, so their cost must grow in step.
pub const NATURAL: &[Shape] = &[
    ("instructions", instructions),
    ("blocks", blocks),
    ("loops", loops),
    ("registers", registers),
    ("barriers", barriers),
];

/// The cost of these grows faster than their text, until a limit ends it.
pub const HOSTILE: &[Shape] = &[
    ("registers times joins", registers_times_joins),
    ("registers times barriers", registers_times_barriers),
    ("nested loops", nested_loops),
    ("chain of calls", chain_of_calls),
    ("doubling calls", doubling_calls),
    ("doubling branches", doubling_branches),
    ("jump tables", jump_tables),
    ("indirect calls", indirect_calls),
    ("empty jump tables", empty_jump_tables),
    ("functions of labels", functions_of_labels),
    ("arguments times constants", arguments_times_constants),
    ("deep look-ups", deep_look_ups),
];

/// These take the most heap for a byte of text, when they are loaded.
pub const DENSE: &[Shape] = &[
    ("variables", |count| module(&format!(".global .u8 v{};", each(count, |n| format!(",{}", short_name(n)))), "")),
    ("initialisers", |count| module(&format!(".global .u64 v[] = {{v{}}};", ",v".repeat(count)), "")),
    ("statements", |count| module("", &format!(".global .u8 v;{}", "or;".repeat(count)))),
    ("operands", |count| module("", &format!(".global .u8 v;{}", "or a;".repeat(count)))),
    ("modifiers", |count| module("", &format!(".global .u8 v; or{};", ".a".repeat(count)))),
    ("addresses", |count| module("", &format!(".global .u8 v; or a{};", ",[a,a]".repeat(count)))),
    ("scopes", |count| module("", &format!(".global .u8 v;{}", "{{}}".repeat(count)))),
    ("functions", |count| module(&each(count, |n| format!(".entry {}{{}}", short_name(n))), "")),
];

const HEADER: &str = ".version 8.0\n.target sm_86\n.address_size 64\n";

/// Some declarations, and then the kernel. It keeps `%x`, which starts as the thread's number.
pub fn module(declarations: &str, body: &str) -> String {
    format!("{HEADER}{declarations}\n{}", kernel("k", body))
}

fn kernel(name: &str, body: &str) -> String {
    format!(
        ".entry {name}(.param .u64 out) {{
    .reg .u32 %x, %y, %r<9999999>; .reg .u64 %out; .reg .pred %p;
    ld.param.u64 %out, [out]; mov.u32 %x, %tid.x;
{body}
    st.global.u32 [%out], %x;
}}\n"
    )
}

fn each(count: usize, write: impl Fn(usize) -> String) -> String {
    (0..count).map(write).collect()
}

/// Different names, of as few letters as can be.
fn short_name(number: usize) -> String {
    let digits = std::iter::successors(Some(number), |rest| Some(rest / 26).filter(|&rest| rest > 0));
    digits.map(|rest| char::from(b'A' + (rest % 26) as u8)).collect()
}

/// `k`, and then `k0` and so on, each with a variable and a callee of its own, a loop, shared memory and a barrier.
pub fn kernels(count: usize) -> String {
    let one = |n| {
        let body = format!(
            ".shared .u32 total; ld.global.u32 %y, [table{n}];
    ROUND: {} sub.u32 %y, %y, 1; setp.ne.u32 %p, %y, 0; @%p bra ROUND;
    st.shared.u32 [total], %x; bar.sync 0; ld.shared.u32 %x, [total]; call (%x), square{n}, (%x);",
            "\n\tmad.lo.u32 \t%x, %x, %x, %y;\n\txor.b32 \t%x, %x, %y;".repeat(120)
        );
        let square = format!(".func (.reg .u32 %y) square{n}(.reg .u32 %x) {{ mul.lo.u32 %y, %x, %x; }}");
        format!(".global .u32 table{n}[64] = {{1, 2, 3}};\n{square}\n{}", kernel(&format!("k{n}"), &body))
    };
    module(&each(count, one), "")
}

fn instructions(count: usize) -> String {
    module("", &each(count, |n| format!("mad.lo.u32 %x, %x, %x, {n};\n")))
}

fn blocks(count: usize) -> String {
    let skippable = |n| format!("setp.lt.u32 %p, %x, {n}; @%p bra L{n}; ld.volatile.global.u32 %x, [%out]; L{n}:\n");
    module("", &each(count, skippable))
}

fn loops(count: usize) -> String {
    module("", &each(count, |n| format!("L{n}: shr.u32 %x, %x, 1; setp.gt.u32 %p, %x, {n}; @%p bra L{n};\n")))
}

fn load_registers(count: usize) -> String {
    each(count, |n| format!("ld.volatile.global.u32 %r{n}, [%out];\n"))
}

fn use_registers(count: usize) -> String {
    each(count, |n| format!("mad.lo.u32 %x, %x, %x, %r{n};\n"))
}

/// All are alive at once, and across a barrier.
fn registers(count: usize) -> String {
    module("", &format!("{} bar.sync 0;\n{}", load_registers(count), use_registers(count)))
}

fn barriers(count: usize) -> String {
    module("", &"ld.volatile.global.u32 %y, [%out]; add.u32 %x, %x, %y; bar.sync 0;\n".repeat(count))
}

/// Every register meets its old value at every label.
fn registers_times_joins(count: usize) -> String {
    let skips = each(count, |n| format!("setp.eq.u32 %p, %x, {n}; @%p bra L{n};\n"));
    let labels = each(count, |n| format!("L{n}: membar.cta;\n"));
    module("", &[skips, load_registers(count), labels, use_registers(count)].concat())
}

fn registers_times_barriers(count: usize) -> String {
    module("", &[load_registers(count), "bar.sync 0;\n".repeat(count), use_registers(count)].concat())
}

fn nested_loops(count: usize) -> String {
    let heads = each(count, |n| format!("L{n}: shr.u32 %x, %x, 1;\n"));
    module("", &(heads + &each(count, |n| format!("setp.gt.u32 %p, %x, {n}; @%p bra L{};\n", count - 1 - n))))
}

fn chain_of_calls(count: usize) -> String {
    let link = |n| format!(".func f{}() {{ call f{n}; membar.cta; }}\n", n + 1);
    module(&format!(".func f0() {{}}\n{}", each(count, link)), &format!("call f{count};"))
}

/// Each level has two functions, which both call both of the level below.
fn doubling(count: usize, first: &str, more: &str) -> String {
    let function = |name, n: usize, body: &str| format!(".func {name}{n}(.reg .pred %p) {{ {body} }}\n");
    let level = |n, body: &str| function('f', n, body) + &function('g', n, body);
    let levels = each(count, |n| level(n + 1, &format!("{more} call f{n}, (%p); call g{n}, (%p);")));
    module(&(level(0, first) + &levels), &format!("setp.eq.u32 %p, %x, 99; call f{count}, (%p);"))
}

fn doubling_calls(count: usize) -> String {
    doubling(count, "membar.cta;", ".local .u32 unused;")
}

fn doubling_branches(count: usize) -> String {
    doubling(count, "@%p trap;", "")
}

fn jump_tables(count: usize) -> String {
    let targets = vec![format!("L<{count}>"); count].join(", ");
    module("", &format!("T: .branchtargets {targets}; brx.idx %x, T;\n{}", each(count, |n| format!("L{n}:\n"))))
}

fn indirect_calls(count: usize) -> String {
    let functions = each(count, |n| format!(".func f{n}() {{}} .global .u64 p{n} = f{n};\n"));
    module(&functions, &format!("P: .callprototype _ ();\n{}", "call %out, P;\n".repeat(count)))
}

fn empty_jump_tables(count: usize) -> String {
    let targets = "L<0>, ".repeat(count);
    module("", &format!("T: .branchtargets {targets} L;\n{} L:", "brx.idx %x, T;\n".repeat(count)))
}

fn functions_of_labels(count: usize) -> String {
    let labels = each(count.min(10_000), |n| format!("{}:", short_name(n)));
    let count = count.min(1000);
    module(&each(count, |n| format!(".func f{n}() {{ {labels} }}\n")), &each(count, |n| format!("call f{n};\n")))
}

fn arguments_times_constants(count: usize) -> String {
    let (constants, formals) =
        (each(count, |n| format!(".const .u8 c{n};")), each(count, |n| format!(", .reg .u32 a{n}")));
    module(
        &format!("{constants} .func f(.reg .u32 a{formals}) {{}}"),
        &format!("call f, (c0{});", ", c0".repeat(count)),
    )
}

/// Names that are found only after every scope, in instructions that come to nothing.
fn deep_look_ups(count: usize) -> String {
    let (open, close) = ("{ .reg .u32 x<1>;".repeat(62), "}".repeat(62));
    module(
        ".shared .u32 s123456789;",
        &[open, "add.u32 _, s123456789, s123456789;\n".repeat(2 * count), close].concat(),
    )
}

/// A wide sum of 1,024 words, of which each of many blocks wants the low half.
pub fn truncations(count: usize) -> String {
    let leaves = each(1024, |n| format!("ld.volatile.global.u32 %y, [%out]; cvt.u64.u32 %w{}, %y;\n", 1024 + n));
    let sums = each(1023, |index| {
        let (n, extra) = (1023 - index, 1024 + index);
        format!("add.u64 %w{n}, %w{}, %w{}; xor.b64 %w{n}, %w{n}, %w{extra};\n", 2 * n, 2 * n + 1)
    });
    let uses = each(count, |n| format!("setp.eq.u32 %p, %x, {n}; @%p st.volatile.global.u32 [%out], %w1;\n"));
    module("", &format!(".reg .u64 %w<2048>;\n{leaves}{sums}{uses}"))
}
