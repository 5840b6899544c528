/* SPDX-License-Identifier: MIT */
/* The kernels that the linker's --wrap puts in the place of the library's. */
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl __wrap_gv_fatbin\n"
        "__wrap_gv_fatbin:\n"
        ".incbin \"tests/src/commands/faulty.fatbin\"\n"
        ".popsection");
