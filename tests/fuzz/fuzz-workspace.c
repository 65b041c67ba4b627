/* fuzz-workspace.c: what a guest sends for a search, a diff or an edit; and an MCP client's message. */
#include "api/mcp/message.h"
#include "fuzz.h"
#include "lib/service/workspace/edit.h"
#include "lib/service/workspace/search.h"
#include "lib/service/workspace/tree.h"

static int refuse_change(TreeChange, void *) {
        return -EINVAL;
}

/* Whatever the line endings, replacing a text by itself changes nothing. */
static void check_edit(const Buffer *text) {
        auto_buffer Buffer out = {};
        EditResult result;

        if (edit_apply(&(Edit) { "a\nb", "a\nb", true }, text, &out, &result, &(Fault) {}) >= 0)
                require(out.size == text->size &&
                        memcmp(buffer_data(&out), buffer_data(text), out.size) == 0);
}

static void check_message(const Buffer *text) {
        auto_json json_t *body = json_load_untrusted(buffer_data(text), text->size, 4096);
        const McpHeaders headers = { field_text(body, "version"), field_text(body, "method"),
                                     field_text(body, "name") };

        json_decref(json_is_array(body) ? batch_check(body, &headers) : message_check(body, &headers));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_buffer Buffer text = {};
        auto_tree Tree tree = {};

        require(buffer_append(&text, data, size) >= 0);
        check_edit(&text);
        check_message(&text);

        auto_json json_t *matches = search_format(&text, &(bool) { false });
        require(matches);

        if (tree_parse(&text, &tree) < 0)
                return 0;
        for (size_t i = 1; i < tree.count; i++)
                require(strcmp(tree.files[i - 1].path, tree.files[i].path) < 0);
        require(tree_compare(&tree, &tree, refuse_change, NULL) == 0);
        return 0;
}
