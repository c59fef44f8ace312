.pushsection .text.boot, "ax"
.globl _start
_start:
    mov x0, 3 << 20             // no trap on floating point
    msr cpacr_el1, x0
    isb
    ldr x0, =STACK_TOP
    mov sp, x0
    bl boot

.globl serial_write
serial_write:
    mov x1, 0x09000000          // the UART of QEMU's `virt` machine
    strb w0, [x1]
    ret

// The semihosting call SYS_EXIT, with the reason ADP_Stopped_ApplicationExit.
.globl power_off
power_off:
    mov w2, w0
    ldr x1, =0x20026
    stp x1, x2, [sp, -16]!
    mov x1, sp
    mov w0, 0x18
    hlt 0xf000
.ltorg
.popsection
