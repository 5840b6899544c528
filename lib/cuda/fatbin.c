/* SPDX-License-Identifier: MIT */
/* Embeds the compiled kernels, under the section name where cuobjdump looks for them. */
__asm__(".pushsection .nv_fatbin, \"a\"\n"
        ".balign 16\n"
        ".globl gv_fatbin\n"
        ".hidden gv_fatbin\n"
        "gv_fatbin:\n"
        ".incbin \"" GV_FATBIN "\"\n"
        ".popsection");
