#pragma once

// In the checking build, the compiler announces every load and store but those of the C library.
// These lines rename its functions in this object file alone, also where the compiler calls them.
asm(".set memcpy, peerlane_memmove\n"
    ".set memmove, peerlane_memmove\n"
    ".set memset, peerlane_memset\n"
    ".set memcmp, peerlane_memcmp");
