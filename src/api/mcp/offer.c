/* offer.c: leaves out the tools and arguments that a key's scopes or bounds forbid, and narrows the rest. */
#include "api/mcp/offer.h"

#include "api/mcp/tools.h"
#include "lib/service/access/stored_bounds.h"

static void lower_maximum(json_t *schema, int64_t most) {
        if (most < field_int_or(schema, "maximum", INT64_MAX))
                json_object_set_new(schema, "maximum", json_integer(most));
}

static void add_to_description(json_t *schema, const char *sentence) {
        json_object_set_new(schema, "description",
                            json_pack("s++", field_text(schema, "description"), " ", sentence));
}

/* The names that a ceiling's rules allow, in the form that allow_domains takes. */
static json_t *allowed_domains(const json_t *ceiling) {
        json_t *domains = json_array();

        for_each_item(rule, field(field(ceiling, "egress"), "allow"))
                json_array_append(domains, field(rule, "domain") ?: field(rule, "wildcard_domain"));
        return domains;
}

/* A minted key's own ceiling was within its parent's when it was set, so that one stands for them all. */
static void narrow_network(json_t *arguments, const Bounds *bounds) {
        const json_t *ceiling = json_array_get(bounds->ceilings, json_array_size(bounds->ceilings) - 1);
        auto_json json_t *domains = allowed_domains(ceiling);

        if (!field_is(field(ceiling, "egress"), "default_action", "deny"))
                return;

        if (json_array_size(domains) > 0)
                add_to_description(
                        field(arguments, "allow_domains"),
                        FORMAT("Your key allows only these, or a part of them: %s", JOIN(domains, ", ")));
        else
                json_object_del(arguments, "allow_domains");

        if (json_array_size(field(ceiling, "profiles")) > 0)
                json_object_set(field(field(arguments, "profiles"), "items"), "enum",
                                field(ceiling, "profiles"));
        else
                json_object_del(arguments, "profiles");
}

static void narrow_create(json_t *schema, const Bounds *bounds) {
        json_t *arguments = field(schema, "properties"), *templates = bounds->lists[BOUND_TEMPLATES];

        lower_maximum(field(arguments, "vcpu"), bounds->most[BOUND_VCPU]);
        lower_maximum(field(arguments, "memory_mib"), bounds->most[BOUND_MEMORY]);
        narrow_network(arguments, bounds);
        add_to_description(field(arguments, "idle_timeout"),
                           FORMAT("At most %llds, which is when the sandbox is deleted in any case.",
                                  (long long) bounds->most[BOUND_LIFETIME]));
        if (array_has_text(templates, ANY_ITEM))
                return;

        json_object_set(field(arguments, "template"), "enum", templates);
        if (!array_has_text(templates, DEFAULT_TEMPLATE)) {
                json_object_del(field(arguments, "template"), "description");
                json_object_set_new(schema, "required", json_pack("[s]", "template"));
        }
}

/* Returns whether the tool is of any use to the key. */
static bool narrow(const Tool *tool, json_t *schema, const Principal *principal, const Bounds *bounds) {
        int64_t most_sandboxes = bounds->most[BOUND_SANDBOXES];
        json_t *arguments = field(schema, "properties");

        if (!is_authorized(principal, tool->action))
                return false;

        if (tool->run == tool_expose_port && !is_authorized(principal, ACTION_PUBLISH_PORT))
                json_object_del(arguments, "public");
        if (tool->run == tool_fork_sandbox) {
                lower_maximum(field(arguments, "count"), most_sandboxes - 1);
                return most_sandboxes > 1;
        }
        if (tool->run == tool_create_sandbox && bounds_are_set(bounds)) {
                narrow_create(schema, bounds);
                return most_sandboxes > 0 && json_array_size(bounds->lists[BOUND_TEMPLATES]) > 0;
        }
        return true;
}

int tools_offer(Caller *caller, json_t **ret) {
        auto_json json_t *all = json_deep_copy(field(tools_describe(), "tools")), *offered = json_array();
        auto_bounds Bounds bounds = {};

        int r = all && offered ? bounds_of_caller(caller, &bounds) : -ENOMEM;
        if (r < 0)
                return r;

        for_each_item(description, all)
                if (narrow(tool_find(field_text(description, "name")), field(description, "inputSchema"),
                           &caller->principal, &bounds) &&
                    json_array_append(offered, description) < 0)
                        return -ENOMEM;

        *ret = TAKE_PTR(offered);
        return 0;
}
