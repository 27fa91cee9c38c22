#pragma once

/* Declares wrap_NAME, which the linker's --wrap calls in place of NAME, and real_NAME for the original. */
#define WRAP(name)                                         \
    __typeof__(name) real_##name __asm__("__real_" #name); \
    __typeof__(name) wrap_##name __asm__("__wrap_" #name)
