use super::*;

const DECLARATIONS: &str = ".extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 arguments);
    .extern .func (.param .b64 block) malloc(.param .b64 size); .extern .func free(.param .b64 block);";

fn string(name: &str, text: &str) -> String {
    let bytes: Vec<_> = text.bytes().chain([0]).map(|byte| byte.to_string()).collect();
    format!(".global .b8 {name}[] = {{{}}};", bytes.join(","))
}

/// Each argument is a type and a value, such as `f64 1.5`. Gives the output and the result.
fn printf(format: &str, arguments: &[&str]) -> (String, u32) {
    let mut body = String::from(".local .align 8 .b8 list[256]; cvta.global.u64 %d2, word;");
    let mut offset = 0_usize;
    for (ty, value) in arguments.iter().map(|argument| argument.split_once(' ').unwrap()) {
        let bytes = if ty.ends_with("64") { 8 } else { 4 };
        offset = offset.next_multiple_of(bytes) + bytes;
        body += &format!("st.local.{ty} [list+{}], {value};", offset - bytes);
    }
    body += "cvta.global.u64 %d0, format; cvta.local.u64 %d1, list; call (%r0), vprintf, (%d0, %d1);";
    let items = [DECLARATIONS, &string("format", format), &string("word", "w\u{e4}rp")].concat();
    let (results, output) = launch(&device(), &[module(&items, &body)], 1, 0_u64.into()).unwrap();
    (output, results[0][0])
}

#[test]
fn printf_formats_as_c_does() {
    for (format, arguments, expected) in [
        ("%d|%+5i|%-4u|%05d|%.3d", &["s32 -7", "s32 8", "u32 9", "s32 -42", "s32 5"][..], "-7|   +8|9   |-0042|005"),
        ("%hhd %hu %x %#o %#X", &["u32 0x1FF", "s32 -1", "s32 -1", "u32 8", "u32 255"], "-1 65535 ffffffff 010 0XFF"),
        ("%d %lld %zu", &["s32 1", "s64 -5000000000", "s64 -1"], "1 -5000000000 18446744073709551615"),
        ("%f %.2e %g %a", &["f64 0.5", "f64 12345.678", "f64 1e-5", "f64 1.5"], "0.500000 1.23e+04 1e-05 0x1.8p+0"),
        ("%5.1f %lF", &["f64 0d7FF0000000000000", "f64 0d7FF8000000000000"], "  inf NAN"),
        ("%*d|%*d|%.*f", &["s32 3", "s32 1", "s32 -3", "s32 2", "s32 1", "f64 0.25"], "  1|2  |0.2"),
        ("%6s|%.1s|%s|%-2c|", &["u64 %d2", "u64 %d2", "u64 0", "u32 65"], " w\u{e4}rp|w|(null)|A |"),
        ("%p %p", &["u64 0xbeef", "u64 0"], "0xbeef (nil)"),
        ("100%% %n %5y %", &[], "100% %n %5y %"),
    ] {
        assert_eq!(printf(format, arguments), (expected.into(), arguments.len() as u32), "{format}");
    }
}

#[test]
fn printf_cuts_a_huge_field_and_faults_on_a_wild_string() {
    assert_eq!(printf("%99999999999999999999d", &["s32 1"]).0.len(), 1 << 16);
    faults(DECLARATIONS, "call (%r0), vprintf, (8, 0);", FaultKind::OutOfBounds);
    gives(DECLARATIONS, "call (%r0), vprintf, (0, 0);", &[u32::MAX]);
}

#[test]
fn a_block_from_malloc_is_checked_to_the_byte() {
    let with_block = |rest: &str| format!("call (%d0), malloc, (7); {rest}");
    let fine = "st.u8 [%d0+6], 5; ld.global.u8 %r0, [%d0+6]; call free, (%d0); call free, (0);";
    gives(DECLARATIONS, &with_block(fine), &[5]);
    let detail = faults(DECLARATIONS, &with_block("st.u8 [%d0+7], 5;"), FaultKind::OutOfBounds);
    assert!(detail.contains("offset 7 of a block from `malloc`, which has 7 bytes"), "{detail}");
    faults(DECLARATIONS, &with_block("call free, (%d0); st.u8 [%d0], 5;"), FaultKind::OutOfBounds);
    faults(DECLARATIONS, &with_block("call free, (%d0); call free, (%d0);"), FaultKind::IllegalOperand);
}

#[test]
fn malloc_gives_null_unless_the_heap_is_large_enough() {
    let body = "call (%d0), malloc, (9 << 20); setp.ne.u64 %p0, %d0, 0; selp.u32 %r0, 1, 0, %p0; call free, (%d0);";
    gives(DECLARATIONS, body, &[0]);
    let device = device();
    device.set_heap_bytes(9 << 20).unwrap();
    assert_eq!(launch(&device, &[module(DECLARATIONS, body)], 1, 0_u64.into()).unwrap().0[0][0], 1);
    assert!(device.set_heap_bytes(1).is_err());
    assert_eq!(device.heap_bytes(), 9 << 20);
}
