/* For LD_PRELOAD: CPUID traps, as in an enclave, and the answer is the host's to choose.
 * Gramine 1.9 (pal/src/host/linux-sgx/pal_misc.c) asks the host for leaf 1 afresh each time, and
 * overrules it on AES-NI, XSAVE and RDRAND only. This overrules nothing.
 *
 * HIDDEN_BIT of that leaf's ECX is cleared for callers whose file has HIDDEN_FROM in its name. Each
 * caller of that leaf is printed. */
#include <asm/prctl.h>
#include <cpuid.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXIT_NO_TRAP 77

static const char *hidden_from;
static unsigned hidden_mask;

static long allow_cpuid(int allow) {
    return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allow);
}

static void answer(int number, siginfo_t *fault, void *context) {
    (void)fault;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const void *instruction = NULL;
    memcpy(&instruction, &registers[REG_RIP], sizeof instruction);
    Dl_info caller;
    if (!dladdr(instruction, &caller) || memcmp(instruction, "\x0f\xa2", 2) != 0) {
        (void)signal(number, SIG_DFL);
        return;
    }
    const unsigned leaf = (unsigned)registers[REG_RAX];
    unsigned a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, (unsigned)registers[REG_RCX], a, b, c, d);
    allow_cpuid(0);
    if (leaf == 1) {
        (void)dprintf(STDERR_FILENO, "cpuid from %s\n", basename(caller.dli_fname));
        if (hidden_from && strstr(caller.dli_fname, hidden_from))
            c &= ~hidden_mask;
    }
    registers[REG_RAX] = a;
    registers[REG_RBX] = b;
    registers[REG_RCX] = c;
    registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
    const char *bit = getenv("HIDDEN_BIT");
    hidden_mask = bit ? 1U << strtoul(bit, NULL, 10) : 0;
    hidden_from = getenv("HIDDEN_FROM");
    const struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
    if (sigaction(SIGSEGV, &action, NULL) != 0 || allow_cpuid(0) != 0)
        _exit(EXIT_NO_TRAP);
}
