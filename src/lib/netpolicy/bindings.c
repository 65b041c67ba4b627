/* bindings.c: works out the values of the headers that a policy sets, and lists each form of a secret that
 * must be masked in responses. */
#include "lib/netpolicy/bindings.h"

#include "lib/base/encoding.h"
#include "lib/egress/gateway.h"
#include "lib/netpolicy/token.h"

#define MASKED_LITERAL_MIN 8

static Binding *append(Bindings *list, const json_t *rule, const json_t *json) {
        Binding *items = reallocarray(list->items, list->count + 1, sizeof(Binding));
        if (!items)
                return NULL;

        list->items = items;
        items[list->count] = (Binding) { .rule = rule,
                                         .header = field_text(json, "header_name"),
                                         .only_if = field_text(json, "only_if_sha256") };
        return &items[list->count++];
}

/* Adds a credential to the binding, and returns its secret, which is empty if it has none. */
static int bind_credential(Config *config, Binding *binding, const json_t *reference,
                           const json_t *credentials, const char **ret_secret) {
        Uuid id;

        if (uuid_parse(field_text(reference, "credential_reference_id"), &id) < 0)
                return -EINVAL;

        Credential *items =
                reallocarray(binding->credentials, binding->n_credentials + 1, sizeof(Credential));
        if (!items)
                return -ENOMEM;

        const json_t *credential = field(credentials, id.text);
        const char *secret = *ret_secret = field_text_or(credential, "secret", "");
        binding->credentials = items;
        items[binding->n_credentials++] = (Credential) { id, field_bool(credential, "is_limited"),
                                                         secret[0] != '\0', field(credential, "hosts") };
        return secret[0] ? needles_add(&config->needles, secret) : 0;
}

static int keep_value(Binding *binding, const Buffer *value) {
        binding->value = strndup(buffer_data(value), value->size);
        return binding->value ? 0 : -ENOMEM;
}

static int add_credential_header(Config *config, const json_t *rule, const json_t *json,
                                 const json_t *credentials) {
        const char *user = field_text(json, "basic_username"), *secret = "";
        const char *template = field_text_or(json, "value_template", SECRET_PLACEHOLDER);
        const char *place = strstr(template, SECRET_PLACEHOLDER);
        auto_buffer Buffer login = {}, value = {};

        Binding *binding = append(&config->bindings, rule, json);
        if (!binding)
                return -ENOMEM;

        int r = place && binding->header ? bind_credential(config, binding, json, credentials, &secret)
                                         : -EINVAL;
        if (r < 0 || !secret[0])
                return r;

        if (user) {
                if (buffer_printf(&login, "%s:%s", user, secret) < 0 || buffer_printf(&value, "Basic ") < 0 ||
                    base64_encode(buffer_data(&login), login.size, &value) < 0 ||
                    buffer_append(&value, "", 1) < 0)
                        return -ENOMEM;
                r = needles_add(&config->needles, startswith(buffer_data(&value), "Basic "));
        } else
                r = buffer_printf(&value, "%.*s%s%s", (int) (place - template), template, secret,
                                  place + strlen(SECRET_PLACEHOLDER));
        return r < 0 ? r : keep_value(binding, &value);
}

/* A literal value may well be a key, so it is masked too. A media type is not, since masking it would spoil
 * the response's own. */
static int mask_literal(Config *config, const Binding *binding) {
        const char *space = strrchr(binding->value, ' ');

        if (strlen(binding->value) < MASKED_LITERAL_MIN ||
            TOKEN_IN_SET(binding->header, "accept", "content-type"))
                return 0;

        int r = needles_add(&config->needles, binding->value);
        if (r >= 0 && same_token(binding->header, "authorization") && space &&
            strlen(space + 1) >= MASKED_LITERAL_MIN)
                r = needles_add(&config->needles, space + 1);
        return r;
}

static int add_transform_header(Config *config, Bindings *list, const json_t *transform, const json_t *json,
                                const json_t *credentials) {
        auto_buffer Buffer value = {};

        Binding *binding = append(list, transform, json);
        if (!binding)
                return -ENOMEM;

        int r = binding->header ? 0 : -EINVAL;
        for_each_item(part, field(json, "parts")) {
                const char *text = field_text(part, "text");

                if (r >= 0 && !text)
                        r = bind_credential(config, binding, part, credentials, &text);
                if (r >= 0)
                        r = buffer_append_text(&value, text);
        }
        if (r >= 0)
                r = keep_value(binding, &value);
        return r >= 0 && binding->n_credentials == 0 ? mask_literal(config, binding) : r;
}

int bindings_parse(Config *config, const json_t *credentials) {
        const json_t *transforms = field(config->policy, "header_transforms");
        size_t count = config->rules.transformed.count;

        config->transforms = calloc(count + 1, sizeof(Bindings));
        int r = !config->transforms ? -ENOMEM : count == json_array_size(transforms) ? 0 : -EINVAL;

        for (size_t i = 0; i < count; i++)
                for_each_item(header, field(json_array_get(transforms, i), "headers"))
                        if (r >= 0)
                                r = add_transform_header(config, &config->transforms[i],
                                                         json_array_get(transforms, i), header, credentials);
        for_each_item(rule, field(config->policy, "network_credential_rules"))
                for_each_item(header, field(rule, "credential_header_bindings"))
                        if (r >= 0)
                                r = add_credential_header(config, rule, header, credentials);
        return r;
}

static void list_done(Bindings *list) {
        for (size_t i = 0; i < list->count; i++) {
                free(list->items[i].value);
                free(list->items[i].credentials);
        }
        free(list->items);
}

void bindings_done(Config *config) {
        for (size_t i = 0; config->transforms && i < config->rules.transformed.count; i++)
                list_done(&config->transforms[i]);
        list_done(&config->bindings);
        free(config->transforms);
}
