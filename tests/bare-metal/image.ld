ENTRY(_start)

SECTIONS {
    . = LOAD_ADDRESS;
    .text : { KEEP(*(.text.boot)) *(.text .text.*) }
    .note : { KEEP(*(.note.Xen)) }
    .rodata : ALIGN(4K) { *(.rodata .rodata.*) }
    .data : ALIGN(4K) { *(.data .data.*) *(.got .got.*) }
    .bss : ALIGN(4K) { *(.bss .bss.*) }

    . = ALIGN(4K) + 1M;
    STACK_TOP = .;
    HEAP_START = .;
    . += 8M;
    HEAP_END = .;

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .comment) }
}
