/* test-mcp-message.c: what each revision of MCP demands of a message and its headers. */
#include "api/mcp/message.h"
#include "tests/unit/unit.h"

#define MODERN "2026-07-28"
#define META(version)                                                                                        \
        "'_meta': {'io.modelcontextprotocol/protocolVersion': '" version "', "                               \
        "'io.modelcontextprotocol/clientCapabilities': {}}"
#define REQUEST(method, parameters)                                                                          \
        "{'jsonrpc': '2.0', 'id': 1, 'method': '" method "', 'params': {" parameters "}}"
#define CALL REQUEST("tools/call", "'name': 'read_file', " META(MODERN))
#define PING REQUEST("ping", "")

/* The error's code, or 0. */
static int judge(const char *text, McpHeaders headers) {
        auto_json json_t *body = parse(text), *failure = json_is_array(body) ? batch_check(body, &headers)
                                                                             : message_check(body, &headers);

        return (int) field_int(field(failure, "error"), "code");
}

static void test_a_modern_request_must_agree_with_its_headers(void **) {
        assert_int_equal(judge(CALL, (McpHeaders) { MODERN, "tools/call", "read_file" }), 0);
        assert_int_equal(judge(CALL, (McpHeaders) { MODERN, "tools/call", "=?base64?cmVhZF9maWxl?=" }), 0);

        const McpHeaders wrong[] = {
                { NULL, "tools/call", "read_file" },
                { "2025-11-25", "tools/call", "read_file" },
                { MODERN, NULL, "read_file" },
                { MODERN, "tools/list", "read_file" },
                { MODERN, "tools/call", NULL },
                { MODERN, "tools/call", "write_file" },
                { MODERN, "tools/call", "=?base64?cmVhZA==?=" },
                { MODERN, "tools/call", "=?base64?=" },
        };
        for (size_t i = 0; i < ELEMENTSOF(wrong); i++)
                assert_int_equal(judge(CALL, wrong[i]), RPC_HEADER_MISMATCH);

        assert_int_equal(judge(REQUEST("tools/list", ""), (McpHeaders) { MODERN, "tools/list", NULL }),
                         RPC_INVALID_PARAMS);
        assert_int_equal(judge(REQUEST("tools/list",
                                       "'_meta': {'io.modelcontextprotocol/protocolVersion': '" MODERN "'}"),
                               (McpHeaders) { MODERN, "tools/list", NULL }),
                         RPC_INVALID_PARAMS);
}

static void test_an_unknown_revision_is_told_the_known_ones(void **) {
        auto_json json_t *request = parse(REQUEST("tools/list", META("2099-01-01"))),
                         *failure =
                                 message_check(request, &(McpHeaders) { "2099-01-01", "tools/list", NULL }),
                         *expected = parse("{'requested': '2099-01-01', 'supported': "
                                           "['2026-07-28', '2025-11-25', '2025-06-18', '2025-03-26']}");

        assert_int_equal(field_int(field(failure, "error"), "code"), RPC_UNSUPPORTED_VERSION);
        assert_true(json_equal(field(field(failure, "error"), "data"), expected));
        assert_int_equal(judge(PING, (McpHeaders) { .version = "\xff" }), RPC_UNSUPPORTED_VERSION);
}

static void test_initialize_negotiates_a_legacy_revision(void **) {
        assert_int_equal(judge(REQUEST("initialize", ""), (McpHeaders) { .version = "2099-01-01" }), 0);
        assert_string_equal(revision_negotiate("2025-03-26"), "2025-03-26");
        assert_string_equal(revision_negotiate(MODERN), "2025-11-25");
        assert_string_equal(revision_negotiate(NULL), "2025-11-25");
}

static void test_only_one_revision_has_batches(void **) {
        assert_int_equal(judge("[" PING "]", (McpHeaders) {}), 0);
        assert_int_equal(judge("[" PING "]", (McpHeaders) { .version = "2025-03-26" }), 0);
        assert_int_equal(judge("[" PING "]", (McpHeaders) { .version = "2025-06-18" }), RPC_INVALID_REQUEST);
        assert_int_equal(judge("[]", (McpHeaders) {}), RPC_INVALID_REQUEST);
        assert_int_equal(judge("[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", (McpHeaders) {}), RPC_INVALID_REQUEST);
        assert_int_equal(judge("[" CALL "]", (McpHeaders) {}), RPC_INVALID_REQUEST);
        assert_int_equal(judge("[" REQUEST("initialize", "") "]", (McpHeaders) {}), RPC_INVALID_REQUEST);
}

static void test_what_is_no_message_is_refused(void **) {
        assert_int_equal(judge("{'id': 1, 'method': 'ping'}", (McpHeaders) {}), RPC_INVALID_REQUEST);
        assert_int_equal(judge("{'jsonrpc': '2.0', 'id': 1}", (McpHeaders) {}), RPC_INVALID_REQUEST);
        assert_int_equal(judge("{'jsonrpc': '2.0', 'id': [], 'method': 'ping'}", (McpHeaders) {}),
                         RPC_INVALID_REQUEST);
        assert_int_equal(judge("{'jsonrpc': '2.0', 'id': 1, 'result': {}}", (McpHeaders) {}), 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_modern_request_must_agree_with_its_headers),
                cmocka_unit_test(test_an_unknown_revision_is_told_the_known_ones),
                cmocka_unit_test(test_initialize_negotiates_a_legacy_revision),
                cmocka_unit_test(test_only_one_revision_has_batches),
                cmocka_unit_test(test_what_is_no_message_is_refused),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
