/* Interception at link time, so that the product needs no switches for the simulator. */
#pragma once

/* Declares wrap_NAME, which gets every call of NAME from another file, and real_NAME, which is the
 * original. rules.mk finds each use, and tells the linker. */
#define SIM_WRAP(name)                                     \
    __typeof__(name) real_##name __asm__("__real_" #name); \
    __typeof__(name) wrap_##name __asm__("__wrap_" #name)
