/* Threads that each write to one SQLite database in WAL mode, through connections of their own. */
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

static int show(void *unused, int count, char **values, char **names) {
    for (int index = 0; index < count; index++)
        printf("%s%c", values[index], index + 1 < count ? ' ' : '\n');
    return (void)unused, (void)names, 0;
}

static void run(sqlite3 *database, const char *text) {
    if (sqlite3_exec(database, text, show, NULL, NULL) != SQLITE_OK)
        puts(sqlite3_errmsg(database)), exit(1);
}

static sqlite3 *open_database(void) {
    sqlite3 *database;
    sqlite3_open("/tmp/shared.db", &database);
    sqlite3_busy_timeout(database, 60000);
    return database;
}

static void *insert(void *writer) {
    sqlite3 *database = open_database();
    for (int row = 1; row <= 100; row++) {
        char text[120];
        sprintf(text, "BEGIN IMMEDIATE; INSERT INTO t VALUES(%ld, %d, randomblob(500)); COMMIT", (long)writer, row);
        run(database, text);
    }
    sqlite3_close(database);
    return NULL;
}

int main(void) {
    sqlite3 *database = open_database();
    pthread_t threads[4];
    run(database, "PRAGMA journal_mode = WAL; CREATE TABLE t(writer, row, filler)");
    for (long index = 0; index < 4; index++)
        pthread_create(&threads[index], NULL, insert, (void *)index);
    for (int index = 0; index < 4; index++)
        pthread_join(threads[index], NULL);
    run(database, "SELECT count(*), count(DISTINCT writer), sum(row) FROM t; PRAGMA integrity_check");
    return sqlite3_close(database);
}
