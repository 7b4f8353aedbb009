/* usage: driver EXTENSION URI SCRIPT...
 *
 * Runs each script on the system's SQLite, and prints its rows and then the time that it took.
 * EXTENSION is loaded first, unless it is "-". */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static _Noreturn void fail(const char *subject, const char *cause) {
    (void)fprintf(stderr, "%s: %s\n", subject, cause);
    exit(EXIT_FAILURE);
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int print_row(void *unused, int count, char **values, char **names) {
    (void)unused, (void)names;
    for (int i = 0; i < count; i++)
        printf("%s%c", values[i] ? values[i] : "", i + 1 < count ? '|' : '\n');
    return 0;
}

static void run_script(sqlite3 *db, const char *path) {
    char *sql = NULL;
    size_t size = 0;
    FILE *file = fopen(path, "r");
    if (!file || getdelim(&sql, &size, '\0', file) < 0 || fclose(file) != 0)
        fail(path, "cannot read it");
    const double start_ms = now_ms();
    if (sqlite3_exec(db, sql, print_row, NULL, NULL) != SQLITE_OK)
        fail(path, sqlite3_errmsg(db));
    printf("took %f\n", now_ms() - start_ms);
    free(sql);
}

static void load(const char *extension) {
    sqlite3 *db = NULL;
    char *error = NULL;
    if (sqlite3_open(":memory:", &db) != SQLITE_OK ||
        sqlite3_enable_load_extension(db, 1) != SQLITE_OK ||
        sqlite3_load_extension(db, extension, NULL, &error) != SQLITE_OK)
        fail(extension, error ? error : sqlite3_errmsg(db));
    sqlite3_close(db);
}

int main(int count, char **arguments) {
    if (count < 4)
        fail("usage", "driver EXTENSION URI SCRIPT...");
    if (strcmp(arguments[1], "-") != 0)
        load(arguments[1]);
    sqlite3 *db = NULL;
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI;
    if (sqlite3_open_v2(arguments[2], &db, flags, NULL) != SQLITE_OK)
        fail(arguments[2], sqlite3_errmsg(db));
    for (int i = 3; i < count; i++)
        run_script(db, arguments[i]);
    return sqlite3_close(db) == SQLITE_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
