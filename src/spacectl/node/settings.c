/* settings.c: the commands for a node's settings, and for claiming a new node. */
#include <openssl/pem.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/settings/settings.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

DEFINE_CLEANUP(BIO *, BIO_free)
DEFINE_CLEANUP(X509 *, X509_free)

static void print_setting(const char *name, const json_t *value) {
        printf("%s = ", name);
        if (json_is_array(value))
                print_line(JOIN(value, ", "));
        else if (json_is_number(value))
                print_line(FORMAT("%.10g", json_number_value(value)));
        else
                print_line(json_is_true(value)     ? "yes"
                           : json_is_string(value) ? json_string_value(value)
                                                   : "");
}

/* As a settings file. */
static void print_settings(const json_t *settings) {
        for (const Setting *setting = settings_table; setting->name; setting++) {
                const json_t *value = field(settings, setting->name);

                if (value && setting->type != SETTING_LINES)
                        print_setting(setting->name, value);
                for_each_item(line, setting->type == SETTING_LINES ? value : NULL)
                        print_setting(setting->name, line);
        }
}

static int show(const Options *options, int result, const json_t *answer) {
        if (result < 0)
                return result;

        if (options->value[OPTION_JSON])
                print_json(answer);
        else
                print_settings(field(answer, "settings"));
        if (field(answer, "reverts_at"))
                notice("this reverts at %.19s UTC; to keep it, run 'spacectl node confirm' over the new network",
                       field_text(answer, "reverts_at"));
        return 0;
}

int command_node_settings(Api *api, const Options *options) {
        auto_json json_t *answer = NULL;

        int r = api_get(api, NODE_PATH "/settings", &answer);
        return show(options, r, answer);
}

int command_node_set(Api *api, const Options *options) {
        auto_json json_t *changes = json_object(), *answer = NULL;
        Fault fault = {};

        for (size_t i = 0; i < options->argument_count; i++) {
                const char *word = options->arguments[i], *equals = strchr(word, '=');
                if (!equals)
                        return report(-EINVAL, "a setting is given as NAME=VALUE, not '%s'", word);

                const Setting *setting = setting_find(FORMAT("%.*s", (int) (equals - word), word), &fault);
                if (!setting || setting_put_typed(changes, setting, equals + 1, &fault) < 0)
                        return report(-EINVAL, "%s", fault.message);
        }

        auto_json json_t *body = json_pack("{sO so*}", "settings", changes, "confirm_within",
                                           options_number(options, OPTION_CONFIRM_WITHIN));
        int r = body ? api_change_once(api, "PATCH", NODE_PATH "/settings", body, &answer) : report_oom();
        return show(options, r, answer);
}

int command_node_confirm(Api *api, const Options *options) {
        auto_json json_t *answer = NULL;

        int r = api_change(api, "POST", NODE_PATH "/settings:confirm", NULL, &answer);
        return show(options, r, answer);
}

static int check_for(const Buffer *text, const char *path, const char *mac, SettingsFile *file) {
        auto_json json_t *macs = json_pack("[s*]", mac);
        Fault fault = {};

        int r = settings_parse(buffer_data(text), text->size, macs, file, &fault);
        if (r >= 0)
                return 0;

        fault_ensure(&fault, r);
        return report(-EINVAL, "%s%s: %s", path, mac ? FORMAT(", for %s", mac) : "", fault.message);
}

int command_node_check(Api *, const Options *options) {
        const char *path = options->arguments[0];
        auto_json json_t *machines = json_object();
        auto_settings_file SettingsFile top = {};
        auto_buffer Buffer text = {};
        const char *section;
        json_t *settings;
        Fault ignored = {};

        int r = file_load(path, SETTINGS_FILE_MAX, &text);
        if (r < 0)
                return report(r, "cannot read %s: %s", path, strerror(-r));

        /* The top alone may be incomplete, if there are sections to complete it. */
        (void) settings_parse(buffer_data(&text), text.size, NULL, &top, &ignored);
        for (size_t i = 0; i < MAX(json_array_size(top.sections), 1U); i++) {
                const char *mac = json_string_value(json_array_get(top.sections, i));
                auto_settings_file SettingsFile file = {};

                r = check_for(&text, path, mac, &file);
                if (r < 0)
                        return r;
                json_object_set(machines, mac ? mac : "any", file.settings);
        }

        if (options->value[OPTION_JSON])
                print_json(machines);
        else
                json_object_foreach(machines, section, settings) {
                        if (!streq(section, "any"))
                                printf("[%s]\n", section);
                        print_settings(settings);
                }
        return 0;
}

int command_node_trust(Api *api, const Options *options) {
        Request request = { &api->management, "GET", "/ca.crt", api->token, "*/*", .unverified = true };
        auto_cleanup(transfer_done) Transfer transfer = {};
        char wanted[65] = "", found[65];
        uint8_t digest[32];

        for (const char *p = options->arguments[0]; *p; p++)
                if (!strchr(": ", *p))
                        strlcat(wanted, (char[]) { *p, '\0' }, sizeof(wanted));
        text_to_lower(wanted);
        if (!text_is_made_of(wanted, LOWER_HEX, 64, 64))
                return report(-EINVAL, "a fingerprint is the 64 hex digits on the node's console");

        int r = transfer_start(&transfer, &request);
        if (r < 0)
                return r;

        auto_json json_t *error = transfer_finish(&transfer);
        auto_cleanup(BIO_freep) BIO *text =
                BIO_new_mem_buf(buffer_data(&transfer.received), (int) transfer.received.size);
        auto_cleanup(X509_freep) X509 *certificate =
                transfer.status == 200 && text ? PEM_read_bio_X509(text, NULL, NULL, NULL) : NULL;
        if (!certificate || !X509_digest(certificate, EVP_sha256(), digest, NULL)) {
                transfer_report(&transfer, request.origin, error);
                return -EREMOTEIO;
        }
        if (!streq(wanted, hex_encode(digest, sizeof(digest), found)))
                return report(
                        -EKEYREJECTED,
                        "%s has a CA with another fingerprint: it is not the node whose console you read",
                        request.origin->url);

        /* Only what was checked: the answer may hold more certificates. */
        return PEM_write_X509(stdout, certificate) ? 0 : -EIO;
}

int command_node_claim(Api *api, const Options *options) {
        auto_json json_t *answer = NULL;

        if (!text_is_made_of(options->arguments[0], LETTERS DIGITS "- ", 1, 64))
                return report(-EINVAL, "the code is the letters, digits and dashes on the node's console");

        int r = api_upload(api,
                           (Request) { .method = "POST", .path = "/setup", .token = options->arguments[0] },
                           options->arguments[1], &answer);
        if (r < 0)
                return r;

        if (options->value[OPTION_JSON])
                print_json(answer);
        else {
                print_entry("Admin key", field_text_or(answer, "admin_key", "as in the settings"));
                if (field(answer, "recovery_key"))
                        print_entry("Recovery", field_text(answer, "recovery_key"));
        }
        return 0;
}
