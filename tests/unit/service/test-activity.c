/* test-activity.c: what the activity record withholds, its queue, and which requests get an entry. */
#include "api/e2b/format.h"
#include "api/native/format.h"
#include "api/proxy/cell.h"
#include "api/router/activity.h"
#include "lib/base/csv.h"
#include "lib/service/activity/admission.h"
#include "lib/service/activity/backlog.h"
#include "lib/service/activity/redact.h"
#include "lib/service/activity/timeline.h"
#include "tests/unit/unit.h"

#define ID "01900000-0000-7000-8000-000000000001"
#define HEX_40 "0123456789abcdef0123456789abcdef01234567"

static json_t *redacted(const json_t *text, const json_t *variables) {
        json_t *entry = parse("{'details': {}}");

        redact_subject(entry, text, NULL, variables);
        return entry;
}

static void test_a_text_keeps_its_commands_and_loses_its_values(void **) {
        static const char *const cases[][2] = {
                { "rm -rf ~/important; echo 1", "rm -rf ~/important; echo 1" },
                { "curl -u me:open-sesame x", "curl -u me:${PASS} x" },
                { "export A_1=x; B='y' run", "export A_1=(withheld); B='(withheld)' run" },
                { "curl -H 'Authorization: Bearer a.b' x", "curl -H 'Authorization: Bearer (withheld)' x" },
                { "git clone https://me:pw@host/a@b", "git clone https://(withheld)@host/a@b" },
                { "login --token=abc e2b_" HEX_40, "login --token=(withheld) e2b_(withheld)" },
                { "import e2b_code_interpreter; N==1; f(key=len)",
                  "import e2b_code_interpreter; N==1; f(key=len)" },
                { "curl -H 'A: Bearer ${e2b.secrets.v2.abc}'",
                  "curl -H 'A: Bearer ${e2b.secrets.v2.(withheld)'" },
                /* None of these may hide the command after it. */
                { "A=$(rm x) B=`rm y` C=1;rm z", "A=$(rm x) B=`rm y` C=(withheld);rm z" },
                { "echo \"A='\"; rm x; echo \"'\"", "echo \"A='\"; rm x; echo \"'\"" },
        };
        auto_json json_t *variables = parse("{'PASS': 'open-sesame', 'SHORT': '1', 'NUMBER': 7}");

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_json json_t *text = json_string(cases[i][0]), *entry = redacted(text, variables);

                assert_string_equal(field_text(entry, "subject"), cases[i][1]);
                assert_null(field(field(entry, "details"), "omitted_bytes"));
        }
}

static void test_arguments_are_quoted_as_for_a_shell(void **) {
        auto_json json_t *command = json_pack("[ssssss]", "sh", "-c", "a b", "", "it's $x", ""),
                         *entry = redacted(command, NULL);

        assert_string_equal(field_text(entry, "subject"), "sh -c 'a b' '' \"it's \\$x\" ''");
}

/* The value is put at every place around the cut, after characters of several bytes. */
static void test_a_cut_leaves_no_part_of_a_value_and_says_so(void **) {
        auto_json json_t *variables = parse("{'S': 'zzzzzzzzzzzzzzzzzzzz'}");

        for (size_t before = SUBJECT_MAX - 30; before < SUBJECT_MAX + 10; before++) {
                auto_buffer Buffer text = {};

                while (text.size < before)
                        assert_int_equal(buffer_append_text(&text, before - text.size < 3 ? "a" : "€"), 0);
                assert_true(buffer_printf(&text, "%s%0100d", field_text(variables, "S"), 0) >= 0);

                auto_json json_t *given = json_string(buffer_data(&text)),
                                 *entry = redacted(given, variables);
                const char *subject = field_text(entry, "subject");
                assert_null(strchr(subject, 'z'));
                assert_null(strstr(subject, "\xef\xbf\xbd"));
                assert_in_range(strlen(subject), SUBJECT_MAX - 30, SUBJECT_MAX + 4);
                assert_in_range(field_int(field(entry, "details"), "omitted_bytes"), 80, 130);
        }
}

static void test_only_harmless_arguments_keep_their_values(void **) {
        auto_json json_t *given = parse(
                "{'env': {'A': 'secret'}, 'metadata': {'name': 'secret'}, 'content': 'secret', 'port': 80, "
                " 'entries': [{'path': '/a', 'data_base64': 'secret'}], 'process': {'envs': {'B': 'secret'}}, "
                " 'network': {'allowOut': ['a.test'], 'rules': {'a.test': 'secret'}, 'egressProxy': {'password': 'secret'}}, "
                " 'network_policy': {'mode': 'set', 'policy': {'egress': {'allow': [{'domain': 'a.test'}]}}}}");
        auto_json json_t *kept = redact_arguments(given);
        auto_free char *text = json_dumps(kept, 0);

        assert_null(strstr(text, "secret"));
        assert_true(array_has_text(field(kept, "env"), "A"));
        assert_true(field_is(json_array_get(field(kept, "entries"), 0), "path", "/a"));
        assert_true(json_equal(field(kept, "network_policy"), field(given, "network_policy")));
        assert_int_equal(field_int(kept, "port"), 80);
}

static void test_arguments_keep_no_nul(void **) {
        auto_json json_t *given = json_pack("{s{s{s[s%]}} si}", "network_policy", "egress", "allow", "a\0b",
                                            (size_t) 3, "port", 80),
                         *kept = redact_arguments(given);

        assert_true(field_is(kept, "network_policy", "(withheld)"));
        assert_int_equal(field_int(kept, "port"), 80);
}

static void test_arguments_are_bounded(void **) {
        auto_json json_t *given = parse("{'allowOut': []}");

        for (int i = 0; i < 5000; i++) {
                json_array_append_new(field(given, "allowOut"), json_string("a.test"));
                json_object_set_new(given, FORMAT("unknown-%d", i), json_true());
        }

        auto_json json_t *kept = redact_arguments(given);
        assert_true(field_is(kept, "allowOut", "(too large)"));
        assert_true(json_dumpb(kept, NULL, 0, JSON_COMPACT) < 12 * KIB);
}

static int64_t offer(Backlog *backlog, const char *organization, int count) {
        auto_json json_t *item =
                json_pack("{ss ss ss}", "organization_id", organization, "sandbox_id", ID, "class", "files");
        int64_t accepted = 0;

        for (int i = 0; i < count; i++)
                accepted += backlog_add(backlog, item);
        return accepted;
}

static void test_a_flood_leaves_room_for_others_and_is_counted(void **) {
        auto_cleanup(backlog_done) Backlog backlog = {};

        assert_int_equal(offer(&backlog, "first", 3 * BACKLOG_MAX), BACKLOG_MAX / 2);
        assert_int_equal(offer(&backlog, "second", BACKLOG_MAX), BACKLOG_MAX / 4);
        assert_int_equal(offer(&backlog, "third", 10), 10);

        /* The first try to store them fails, so all of them end up as losses. */
        auto_json json_t *items = backlog_take(&backlog);
        assert_int_equal(offer(&backlog, "first", 1), 0);
        for_each_item(item, items)
                backlog_release(&backlog, item, false);

        auto_json json_t *losses = backlog_take(&backlog);
        int64_t lost = 0;
        for_each_item(loss, losses) {
                lost += field_int(loss, "lost");
                backlog_release(&backlog, loss, true);
        }
        assert_int_equal(json_array_size(losses), 3);
        assert_int_equal(lost, 4 * BACKLOG_MAX + 11);
        assert_true(backlog_is_empty(&backlog));
}

static void test_an_admitted_entry_has_room_in_a_full_backlog(void **) {
        auto_cleanup(backlog_done) Backlog backlog = {};
        auto_json json_t *granted = parse(
                                 "{'organization_id': 'first', 'class': 'files', 'overdraft': 'granted'}"),
                         *limited = parse(
                                 "{'organization_id': 'first', 'class': 'files', 'overdraft': 'limited'}");

        offer(&backlog, "first", BACKLOG_MAX);
        assert_false(backlog_has_room(&backlog, "first"));
        assert_true(backlog_has_room(&backlog, "second"));
        assert_true(backlog_add(&backlog, granted));
        assert_false(backlog_add(&backlog, limited));
}

static void test_a_spent_allowance_refuses_its_class_until_it_renews(void **) {
        auto_json json_t *allowances =
                parse("{'renews_at': 86400, 'spent': {'key commands': true, 'box files': true}}");
        const Uuid key = { "key" }, other_key = { "other" }, sandbox = { "box" };
        Fault fault = {};

        assert_int_equal(allowances_check(allowances, &key, &sandbox, "changes", 0, &fault), 0);
        assert_int_equal(allowances_check(allowances, &other_key, &sandbox, "commands", 0, &fault), 0);
        assert_int_equal(allowances_check(allowances, &key, NULL, "files", 0, &fault), 0);
        assert_int_equal(allowances_check(allowances, &key, &sandbox, "commands", DAY, &fault), 0);

        assert_int_equal(allowances_check(allowances, &key, NULL, "commands", DAY - 1, &fault), FAULTED);
        assert_int_equal(fault_status(&fault), 429);
        assert_string_equal(fault_detail(&fault, "allowance"), "key_commands");
        assert_non_null(strstr(fault.message, "renews at 1970-01-02T00:00:00"));

        assert_int_equal(allowances_check(allowances, &other_key, &sandbox, "files", 0, &fault), FAULTED);
        assert_string_equal(fault_detail(&fault, "allowance"), "sandbox_files");

        assert_int_equal(allowances_check(NULL, &key, &sandbox, "changes", 0, &fault), FAULTED);
        assert_int_equal(fault_status(&fault), 429);
        assert_true(fault_retryable(&fault));
}

/* A route whose sandbox the router could not find would be left out of the record when it is refused. */
static void test_the_router_finds_the_sandbox_of_every_route_that_names_one(void **) {
        static const WireFormat *const formats[] = { &native_format, &e2b_format };
        size_t found = 0;

        for (size_t i = 0; i < ELEMENTSOF(formats); i++)
                for_each_route(route, formats[i]->tables) {
                        const char *below = strstr(route->path, "/sandboxes/{");
                        if (!below)
                                continue;

                        const char *id =
                                formats[i] == &e2b_format ? FORMAT("%s", uuid_compact(ID).text) : "sbx_" ID;
                        const char *path = FORMAT("%.*s/sandboxes/%s%s", (int) (below - route->path),
                                                  route->path, id, strchr(below, '}') + 1);
                        RouteMatch match = {};

                        assert_true(path_match(route->path, path, &match.parameters));
                        Uuid sandbox = route_sandbox(&match);
                        assert_string_equal(sandbox.text, ID);
                        found++;
                }
        assert_true(found > 60);
}

static void test_a_cell_is_known_however_the_interpreter_lets_it_be_spelled(void **) {
        assert_true(is_cell_request(49999, "POST", "/execute"));
        assert_true(is_cell_request(49999, "POST", "//execute/?a"));
        assert_false(is_cell_request(49999, "POST", "/executed"));
        assert_false(is_cell_request(49999, "GET", "/execute"));
        assert_false(is_cell_request(8000, "POST", "/execute"));
}

static void test_a_cells_outcome_is_read_from_pieces_of_any_size(void **) {
        static const char
                quoting[] = "{\"type\": \"stdout\", \"text\": \"\\n{\\\"type\\\": \\\"error\\\"}\"}\n",
                failing[] = "{\"type\": \"error\", \"name\": \"E\"}\n{\"type\": \"end_of_execution\"}\n";
        Cell cell = { .is_cell = true };

        cell_take_reply(&cell, quoting, strlen(quoting));
        assert_false(cell.has_failed || cell.has_ended);
        for (const char *next = failing; *next; next++)
                cell_take_reply(&cell, next, 1);
        assert_true(cell.has_failed && cell.has_ended);
}

static void test_a_position_survives_as_text(void **) {
        auto_json json_t *row = parse("{'time': '2030-01-02T03:04:05.000006Z', 'id': '" ID "'}");
        Name text = timeline_position_after(row);
        TimelinePosition position;

        assert_int_equal(timeline_position_parse(text.text, &position), 0);
        assert_string_equal(position.time.text, field_text(row, "time"));
        assert_string_equal(position.id.text, ID);
        assert_true(timeline_position_parse("2030 " ID, &position) < 0);
}

static void test_csv_keeps_text_as_text(void **) {
        static const char *const cases[][2] = {
                { "plain é", "plain é" },
                { " =1+1", "' =1+1" },
                { "a,\"b\"", "\"a,\"\"b\"\"\"" },
                { "a;=1", "\"a;=1\"" },
                { "\r@a\n", "\\x0d@a\\x0a" },
                { "\xc2\x9b\x1b[", "\\xc2\\x9b\\x1b[" },
                { "\xe2\x80\xae\xe2\x80\xac!", "\\xe2\\x80\\xae\\xe2\\x80\\xac!" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_buffer Buffer out = {};

                assert_int_equal(csv_append_text(&out, cases[i][0]), 0);
                assert_int_equal(buffer_append(&out, "", 1), 0);
                assert_string_equal(buffer_data(&out), cases[i][1]);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_text_keeps_its_commands_and_loses_its_values),
                cmocka_unit_test(test_arguments_are_quoted_as_for_a_shell),
                cmocka_unit_test(test_a_cut_leaves_no_part_of_a_value_and_says_so),
                cmocka_unit_test(test_only_harmless_arguments_keep_their_values),
                cmocka_unit_test(test_arguments_keep_no_nul),
                cmocka_unit_test(test_arguments_are_bounded),
                cmocka_unit_test(test_a_flood_leaves_room_for_others_and_is_counted),
                cmocka_unit_test(test_an_admitted_entry_has_room_in_a_full_backlog),
                cmocka_unit_test(test_a_spent_allowance_refuses_its_class_until_it_renews),
                cmocka_unit_test(test_the_router_finds_the_sandbox_of_every_route_that_names_one),
                cmocka_unit_test(test_a_cell_is_known_however_the_interpreter_lets_it_be_spelled),
                cmocka_unit_test(test_a_cells_outcome_is_read_from_pieces_of_any_size),
                cmocka_unit_test(test_a_position_survives_as_text),
                cmocka_unit_test(test_csv_keeps_text_as_text),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
