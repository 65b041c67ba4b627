/* row.h: turns a database row, which libpq's wrapper gives as a JSON object, into a struct.
 *
 * A table of columns says where each value goes and what type it must have. A column that is missing, has
 * another type, or is null where it may not be fails the whole row, so a renamed or mistyped column is an
 * error in the journal and not a silent NULL. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/base/uuid.h"

/* The stored names of an enum, indexed by its values. Value 0 has no name. */
typedef struct NameTable {
        const char *const *names;
        size_t count;
        /* A later release may store names that this one does not know. If so, they read as value 0. */
        bool may_grow;
} NameTable;

#define NAME_TABLE(array, ...) { (array), ELEMENTSOF(array), __VA_ARGS__ }

/* 0 if the name is NULL or not in the table. */
int name_table_find(const NameTable *table, const char *name);

typedef enum ColumnType {
        COLUMN_UUID,    /* Uuid. Null is the empty text. */
        COLUMN_TEXT,    /* const char *, borrowed from the row. */
        COLUMN_INTEGER, /* int64_t. Null is 0. */
        COLUMN_BOOLEAN,
        COLUMN_TIME, /* usec_t, on the wall clock. Null is NEVER. */
        COLUMN_JSON, /* json_t *, borrowed from the row. */
        COLUMN_ENUM, /* Null is 0. */
} ColumnType;

typedef struct Column {
        const char *name;
        size_t offset;
        ColumnType type;
        bool is_nullable;
        const NameTable *names; /* Of an enum. */
} Column;

/* The member's type chooses the column's, so the two cannot disagree. */
/* clang-format off */
#define COLUMN_TYPE_OF(member) _Generic((member),                                       \
        Uuid: COLUMN_UUID, const char *: COLUMN_TEXT, int64_t: COLUMN_INTEGER,          \
        bool: COLUMN_BOOLEAN, json_t *: COLUMN_JSON)

#define NULLABLE .is_nullable = true
#define COLUMN(Struct, member, name, ...) \
        { (name), offsetof(Struct, member), .type = COLUMN_TYPE_OF(((Struct *) NULL)->member), __VA_ARGS__ }
#define TIME_COLUMN(Struct, member, name, ...) \
        { (name), offsetof(Struct, member), .type = COLUMN_TIME, __VA_ARGS__ }
#define ENUM_COLUMN(Struct, member, name, table, ...) \
        { (name), offsetof(Struct, member), .type = COLUMN_ENUM, .names = &(table), __VA_ARGS__ }
/* clang-format on */

/* The columns end with an empty entry. Logs the offending column, and returns -EBADMSG. */
int row_decode(const json_t *row, const char *table, const Column *columns, void *ret);

/* For a statement's parameter: the text of a nullable UUID. */
static inline const char *uuid_or_null(const Uuid *id) {
        return id && id->text[0] ? id->text : NULL;
}

/* A nullable time as RFC 3339, or null. */
json_t *time_to_json(usec_t time);
