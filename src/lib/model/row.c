/* row.c: the checked decoder that every typed row goes through. */
#include "lib/model/row.h"

#include "lib/base/log.h"

int name_table_find(const NameTable *table, const char *name) {
        for (size_t i = 1; i < table->count; i++)
                if (streq(table->names[i], name))
                        return (int) i;
        return 0;
}

/* The value is NULL for a null column. */
static bool decode_value(const Column *column, json_t *value, void *member) {
        const char *text = json_string_value(value);

        switch (column->type) {
        case COLUMN_UUID:
                *(Uuid *) member = (Uuid) {};
                return !value || uuid_parse(text, member) >= 0;
        case COLUMN_TEXT:
                *(const char **) member = text;
                return !value || text;
        case COLUMN_INTEGER:
                *(int64_t *) member = json_integer_value(value);
                return !value || json_is_integer(value);
        case COLUMN_BOOLEAN:
                *(bool *) member = json_is_true(value);
                return !value || json_is_boolean(value);
        case COLUMN_TIME:
                *(usec_t *) member = NEVER;
                return !value || timestamp_parse(text, member) >= 0;
        case COLUMN_JSON:
                *(json_t **) member = value;
                return true;
        case COLUMN_ENUM:
                *(int *) member = name_table_find(column->names, text);
                return !value || *(int *) member != 0 || (text && column->names->may_grow);
        }
        return false;
}

int row_decode(const json_t *row, const char *table, const Column *columns, void *ret) {
        for (const Column *column = columns; column->name; column++) {
                json_t *value = field(row, column->name);
                const char *complaint = !json_object_get(row, column->name) ? "is missing"
                                        : !value && !column->is_nullable    ? "is null"
                                        : !decode_value(column, value, (char *) ret + column->offset)
                                                ? "has a value of the wrong kind"
                                                : NULL;
                if (complaint) {
                        log_warning("Cannot read a row of %s: its column %s %s", table, column->name,
                                    complaint);
                        return -EBADMSG;
                }
        }
        return 0;
}

json_t *time_to_json(usec_t time) {
        if (time == NEVER)
                return json_null();

        Timestamp timestamp = timestamp_format(time);
        return json_string(timestamp.text);
}
