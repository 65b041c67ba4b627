/* test-admin-calls.c: space-admin refuses what its interface does not define, so each body that the API
 * passes on to it must fit. Most of these routes are otherwise reached only on a real appliance. */
#include <ctype.h>

#include "api/native/format.h"
#include "api/native/node/handlers.h"
#include "api/router/schema.h"
#include "lib/ipc/idl.h"
#include "tests/unit/unit.h"

static bool passes_body_on(const Route *route) {
        return route->handler == handle_appliance_call || route->handler == handle_local_appliance_call ||
               route->handler == handle_upgrade || route->handler == handle_back_up ||
               route->handler == handle_database_job || route->handler == handle_admit_node;
}

static const sd_varlink_symbol *method_of(const Route *route) {
        const char *name = FORMAT("%c%s", toupper(route->operation_id[0]), route->operation_id + 1);

        for (const sd_varlink_symbol *const *symbol = vl_interface_Admin.symbols; *symbol; symbol++)
                if ((*symbol)->symbol_type == SD_VARLINK_METHOD && streq((*symbol)->name, name))
                        return *symbol;
        return NULL;
}

static const json_t *resolve(const json_t *schema) {
        const char *name = startswith(field_text(schema, "$ref"), SCHEMA_REF_PREFIX);

        return name ? field(schemas(), name) : schema;
}

static const char *schema_type_of(const sd_varlink_field *input) {
        if (input->field_flags & SD_VARLINK_ARRAY)
                return "array";

        switch (input->field_type) {
        case SD_VARLINK_BOOL:
                return "boolean";
        case SD_VARLINK_INT:
                return "integer";
        case SD_VARLINK_STRING:
                return "string";
        default:
                return "object";
        }
}

static void check_body(const Route *route, const sd_varlink_symbol *method) {
        const json_t *schema = route->request ? field(schemas(), route->request) : NULL;
        size_t matched = 0;

        for (const sd_varlink_field *input = method->fields; input->field_type != 0; input++) {
                if (input->field_type == _SD_VARLINK_FIELD_COMMENT ||
                    input->field_direction != SD_VARLINK_INPUT)
                        continue;

                const json_t *property = resolve(field(field(schema, "properties"), input->name));
                if (property && !field_is(property, "type", schema_type_of(input)))
                        fail_msg("%s: %s has another type", method->name, input->name);
                if (!(input->field_flags & SD_VARLINK_NULLABLE) &&
                    !array_has_text(field(schema, "required"), input->name))
                        fail_msg("%s: the API does not require %s", method->name, input->name);
                matched += property != NULL;
        }
        if (matched != json_object_size(field(schema, "properties")))
                fail_msg("%s lacks a field of %s", method->name, route->request);
}

static void test_every_body_fits_its_method(void **) {
        size_t count = 0;

        for_each_route(route, native_format.tables) {
                if (!passes_body_on(route))
                        continue;

                const sd_varlink_symbol *method = method_of(route);
                if (method)
                        check_body(route, method);
                else
                        fail_msg("space-admin has no method for %s", route->operation_id);
                count++;
        }
        assert_true(count > 20);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_every_body_fits_its_method),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
