/* print-lifecycle.c: writes the part of the schema that follows from lib/model's tables of states and verbs.
 * The build runs it, and installs its output as the first file of the schema. */
#include <stdio.h>

#include "lib/model/operation.h"

#define ALL UINT64_MAX

static void print_names(const NameTable *table, uint64_t set) {
        const char *separator = "";

        for (size_t value = 1; value < table->count; value++)
                if (SET_HAS(set, value)) {
                        printf("%s'%s'", separator, table->names[value]);
                        separator = ", ";
                }
}

/* NOT VALID holds for every write, but does not read the existing rows while all tables are locked. */
static void print_constraint(const char *table, const char *column, const char *exception,
                             const NameTable *names) {
        printf("\nALTER TABLE %s DROP CONSTRAINT IF EXISTS known_%s,\n", table, column);
        printf("    ADD CONSTRAINT known_%s CHECK (%s IN (", column, column);
        print_names(names, ALL);
        printf(")%s) NOT VALID;\n", exception);
}

static void print_verb_set(const char *function, VerbProperty property) {
        VerbSet verbs = 0;

        for (Verb verb = VERB_NONE + 1; verb < VERB_COUNT; verb++)
                if (verb_has(verb, property))
                        verbs |= SET_OF(verb);

        printf("\nCREATE OR REPLACE FUNCTION %s() RETURNS text[] LANGUAGE sql IMMUTABLE\n", function);
        printf("RETURN ARRAY[");
        print_names(&verb_names, verbs);
        printf("]::text[];\n");
}

int main(void) {
        puts("-- Generated from src/lib/model by src/schema/print-lifecycle.c.");

        print_constraint("sandboxes", "state", "", &state_names);
        print_constraint("operations", "result_state", "", &state_names);
        print_constraint("operations", "state", "", &operation_state_names);
        /* An operation on a volume alone is only a record, which no worker runs. */
        print_constraint("operations", "verb", " OR sandbox_id IS NULL", &verb_names);

        print_verb_set("waking_verbs", VERB_WAKES);
        print_verb_set("saving_verbs", VERB_SAVES);
        print_verb_set("guest_leaving_verbs", VERB_LEAVES_GUEST);
        print_verb_set("disk_needing_verbs", VERB_NEEDS_DISK);

        return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
