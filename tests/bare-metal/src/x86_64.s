# QEMU enters through the PVH note, in 32-bit protected mode with no paging.
.pushsection .note.Xen, "a", @note
.balign 4
.long 4, 8, 18
.asciz "Xen"
.quad _start
.popsection

.pushsection .text.boot, "ax"
.code32
.globl _start
_start:
    mov eax, offset top_table
    mov cr3, eax
    mov eax, 1 << 5             # physical address extension
    mov cr4, eax
    mov ecx, 0xc0000080         # EFER
    rdmsr
    or eax, 1 << 8              # long mode
    wrmsr
    mov eax, cr0
    or eax, 1 << 31             # paging
    mov cr0, eax
    lgdt [descriptor_table]
    .byte 0xea                  # a far jump into the 64-bit segment
    .long 2f
    .short 8
.code64
2:  lea rsp, [rip + STACK_TOP]
    call boot

.globl serial_write
serial_write:
    mov eax, edi
    mov dx, 0x3f8
    out dx, al
    ret

# QEMU exits with twice the value, plus 1.
.globl power_off
power_off:
    mov eax, edi
    shr eax, 1
    out 0xf4, eax
    hlt
.popsection

# The first 128 MiB are mapped to themselves, in pages of 2 MiB.
.pushsection .data.boot, "aw"
.balign 4096
top_table: .quad middle_table + 3
.balign 4096
middle_table: .quad page_table + 3
.balign 4096
page_table:
.set page, 0
.rept 64
.quad page * 0x200000 + 0x83
.set page, page + 1
.endr
.balign 4096
segments: .quad 0, 0x00af9a000000ffff
descriptor_table:
.short 15
.long segments
.popsection
