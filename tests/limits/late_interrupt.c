/* A host that holds a thread up just before sqlite3_interrupt. It says so by making $HELD_UP. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

#define DELAY_US 200000

__attribute__((visibility("default"))) void sqlite3_interrupt(sqlite3 *db) {
    void (*interrupt)(sqlite3 *) = NULL;
    *(void **)&interrupt = dlsym(RTLD_NEXT, "sqlite3_interrupt");
    const char *path = getenv("HELD_UP");
    if (path)
        close(open(path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
    usleep(DELAY_US);
    interrupt(db);
}
