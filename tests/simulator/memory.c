#include "tests/simulator/memory.h"

#include "tests/simulator/chance.h"

#include <stdint.h>
#include <string.h>

static max_align_t arena[((size_t)1 << 30) / sizeof(max_align_t)];
static size_t used;

bool (*sim_allocation_fails)(size_t size);

void *sim_keep(const void *data, size_t size) {
    void *copy = arena + used;
    used += (size + sizeof *arena - 1) / sizeof *arena;
    SIM_REQUIRE(used <= sizeof arena / sizeof *arena, "the simulator's arena is too small");
    return memcpy(copy, data, size);
}

size_t sim_mark(void) {
    return used;
}

void sim_rewind(size_t mark) {
    used = mark;
}

/* The linker's --wrap dictates the symbols. */
void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *old, size_t size) __asm__("__real_realloc");
void *failing_malloc(size_t size) __asm__("__wrap_malloc");
void *failing_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *failing_realloc(void *old, size_t size) __asm__("__wrap_realloc");
void *real_aligned_alloc(size_t alignment, size_t size) __asm__("__real_aligned_alloc");
void *failing_aligned_alloc(size_t alignment, size_t size) __asm__("__wrap_aligned_alloc");
size_t real_usable_size(void *data) __asm__("__real_malloc_usable_size");
size_t exact_usable_size(void *data) __asm__("__wrap_malloc_usable_size");

/* How much glibc adds to an allocation depends on earlier runs, and SQLite allocates less often if
 * it finds room to spare. So each allocation ends with the size that was asked for, and that is
 * reported as usable. ASan reports it anyway, and must see any byte past it as outside. */
static size_t note_bytes(void) {
    extern void asan_init(void) __asm__("__asan_init") __attribute__((weak));
    return asan_init ? 0 : sizeof(size_t);
}

static void *with_note(void *data, size_t size) {
    if (data)
        memcpy((char *)data + real_usable_size(data) - note_bytes(), &size, note_bytes());
    return data;
}

size_t exact_usable_size(void *data) {
    const size_t usable = real_usable_size(data);
    size_t noted = usable;
    if (data)
        memcpy(&noted, (char *)data + usable - note_bytes(), note_bytes());
    SIM_REQUIRE(noted <= usable, "an allocation was overrun, or did not come from here");
    return noted;
}

static bool fails(size_t size) {
    return size > PTRDIFF_MAX || (sim_allocation_fails && sim_allocation_fails(size));
}

void *failing_malloc(size_t size) {
    return fails(size) ? NULL : with_note(real_malloc(size + note_bytes()), size);
}

void *failing_calloc(size_t count, size_t size) {
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total) || fails(total))
        return NULL;
    return with_note(real_calloc(1, total + note_bytes()), total);
}

void *failing_realloc(void *old, size_t size) {
    return fails(size) ? NULL : with_note(real_realloc(old, size + note_bytes()), size);
}

void *failing_aligned_alloc(size_t alignment, size_t size) {
    const size_t more = note_bytes() ? alignment : 0;
    return fails(size) ? NULL : with_note(real_aligned_alloc(alignment, size + more), size);
}
