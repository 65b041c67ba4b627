/* settings.c: the table of settings, and the rules between them. */
#include "lib/settings/settings.h"

#include <ctype.h>
#include <math.h>

#include "lib/base/text.h"
#include "lib/settings/values.h"

#define ITEMS_MAX 32
#define VALUE_MAX 4096
#define NETWORK (SETTING_NETWORK | SETTING_APPLIANCE)
#define SETUP (SETTING_ONCE | SETTING_APPLIANCE)

/* clang-format off */
const Setting settings_table[] = {
        { "hostname",             SETTING_TEXT,   SETTING_APPLIANCE, complain_hostname, .alias = "host_name" },
        { "interfaces",           SETTING_LIST,   NETWORK | SETTING_KEEPS_CASE, complain_interface, .alias = "interface" },
        { "bond",                 SETTING_TEXT,   NETWORK, .complain = complain_bond },
        { "vlan",                 SETTING_NUMBER, NETWORK | SETTING_WHOLE, .min = 1, .max = 4094 },
        { "address",              SETTING_LIST,   NETWORK, complain_own_address, .alias = "addresses" },
        { "gateway",              SETTING_LIST,   NETWORK, complain_ip, .alias = "gateways" },
        { "management_address",   SETTING_TEXT,   NETWORK, .complain = complain_management_address },
        { "management_interface", SETTING_TEXT,   NETWORK | SETTING_KEEPS_CASE, .complain = complain_interface },
        { "dns",                  SETTING_LIST,   NETWORK, .complain = complain_ip },
        { "ntp",                  SETTING_LIST,   SETTING_APPLIANCE, .complain = complain_host },
        { "ssh_keys",             SETTING_LINES,  SETTING_APPLIANCE | SETTING_KEEPS_CASE, complain_ssh_key, .alias = "ssh_key" },
        { "tls_names",            SETTING_LIST,   0, complain_certified_name, .alias = "tls_name" },
        { "sandbox_domain",       SETTING_TEXT,   SETTING_DAEMON, .complain = complain_host },
        { "driver",               SETTING_TEXT,   SETTING_DAEMON, .complain = complain_driver },
        { "smt",                  SETTING_TEXT,   SETTING_DAEMON | SETTING_APPLIANCE, .complain = complain_smt },
        { "memory_mib",           SETTING_NUMBER, SETTING_DAEMON | SETTING_WHOLE, .min = 1, .max = 1 << 30 },
        { "memory_overcommit",    SETTING_NUMBER, SETTING_DAEMON, .min = 0.01, .max = 1000 },
        { "cpu_overcommit",       SETTING_NUMBER, SETTING_DAEMON, .min = 0.01, .max = 1000 },
        { "disk_overcommit",      SETTING_NUMBER, SETTING_DAEMON, .min = 0.01, .max = 1000 },
        { "sandbox_disk_mibps",   SETTING_NUMBER, SETTING_DAEMON | SETTING_WHOLE, .min = 1, .max = 1e6 },
        { "sandbox_disk_iops",    SETTING_NUMBER, SETTING_DAEMON | SETTING_WHOLE, .min = 100, .max = 1e8 },
        { "prestarted_vmms",      SETTING_NUMBER, SETTING_DAEMON | SETTING_WHOLE, .min = 0, .max = 1000 },
        { "warm_reserve_mib",     SETTING_NUMBER, SETTING_DAEMON | SETTING_WHOLE, .min = 0, .max = 1 << 30 },
        { "warm_demand_percent",  SETTING_NUMBER, SETTING_DAEMON | SETTING_WHOLE, .min = 0, .max = 100 },
        { "guest_timeout",        SETTING_NUMBER, SETTING_DAEMON, .min = 1, .max = 3600 },
        { "api_threads",          SETTING_NUMBER, SETTING_DAEMON | SETTING_WHOLE, .min = 1, .max = 16 },
        { "activity_days",        SETTING_NUMBER, SETTING_DAEMON | SETTING_WHOLE, .min = 1, .max = 3650 },
        { "activity_mib",         SETTING_NUMBER, SETTING_DAEMON | SETTING_WHOLE, .min = 1, .max = 1 << 30 },
        { "pool_disks",           SETTING_LIST,   SETUP | SETTING_KEEPS_CASE, complain_disk, .alias = "pool_disk" },
        { "mirror",               SETTING_SWITCH, .flags = SETUP },
        { "encrypt",              SETTING_SWITCH, .flags = SETUP },
        { "erase",                SETTING_SWITCH, .flags = SETUP },
        { "install_disk",         SETTING_TEXT,   SETUP | SETTING_KEEPS_CASE, .complain = complain_disk },
        { "reinstall",            SETTING_SWITCH, .flags = SETUP },
        { "admin_key",            SETTING_TEXT,   SETUP, .complain = complain_api_key },
        { "admin_key_sha256",     SETTING_TEXT,   SETUP, .complain = complain_sha256 },
        { "join_token",           SETTING_TEXT,   SETUP, .complain = complain_join_token },
        { "rack_address",         SETTING_TEXT,   SETUP, .complain = complain_ip },
        {},
};
/* clang-format on */

#define refuse(fault, name, ...) fail_field((fault), FAULT_INVALID, (name), __VA_ARGS__)

static size_t edit_distance(const char *a, const char *b) {
        size_t row[64], length = MIN(strlen(b), ELEMENTSOF(row) - 1);

        for (size_t j = 0; j <= length; j++)
                row[j] = j;
        for (size_t i = 0; a[i]; i++) {
                size_t diagonal = row[0]++;
                for (size_t j = 1; j <= length; j++) {
                        size_t replaced = diagonal + (a[i] != b[j - 1]),
                               shifted = MIN(row[j], row[j - 1]) + 1;
                        diagonal = row[j];
                        row[j] = MIN(replaced, shifted);
                }
        }
        return row[length];
}

const Setting *setting_find(const char *name, Fault *fault) {
        char *plain = FORMAT("%.48s", name);
        const char *nearest = NULL;
        size_t least = 3;

        for (char *p = plain; *p; p++)
                *p = (char) (*p == '-' || *p == ' ' ? '_' : tolower((unsigned char) *p));
        for (const Setting *setting = settings_table; setting->name; setting++) {
                if (streq(plain, setting->name) || streq(plain, setting->alias))
                        return setting;

                size_t distance = edit_distance(plain, setting->name);
                if (distance < least) {
                        least = distance;
                        nearest = setting->name;
                }
        }

        fault_set(fault, FAULT_INVALID, "there is no setting \"%.48s\"%s", name,
                  nearest ? FORMAT("; is it %s?", nearest) : "");
        fault_add_detail(fault, "field", name);
        return NULL;
}

static char *unquote(char *text) {
        static const char *const pairs[][2] = {
                { "\"", "\"" }, { "'", "'" }, { "\u201c", "\u201d" }, { "\u2018", "\u2019" }
        };

        text += strspn(text, " \t");
        size_t length = strlen(text);
        while (length > 0 && strchr(" \t", text[length - 1]))
                text[--length] = '\0';

        for (size_t i = 0; i < ELEMENTSOF(pairs); i++) {
                size_t size = strlen(pairs[i][0]);
                if (length >= 2 * size && startswith(text, pairs[i][0]) &&
                    streq(text + length - size, pairs[i][1]) &&
                    strstr(text + size, pairs[i][1]) == text + length - size) {
                        text[length - size] = '\0';
                        return text + size;
                }
        }
        return text;
}

static int put_items(json_t *changes, const Setting *setting, char *text) {
        if (!json_is_array(field(changes, setting->name)))
                json_object_set_new(changes, setting->name, json_array());

        while (text) {
                const char *item = unquote(strsep(&text, setting->type == SETTING_LINES ? "\n" : ",; \t"));
                if (item[0] && json_array_append_new(field(changes, setting->name), json_string(item)) < 0)
                        return -EILSEQ;
        }
        return 0;
}

static int check_value(const Setting *setting, const json_t *given, json_t **ret, Fault *fault);

int setting_put_typed(json_t *changes, const Setting *setting, const char *text, Fault *fault) {
        auto_free char *copy = strdup(text);
        if (!copy)
                return -ENOMEM;

        char *value = unquote(copy), *end;
        int r;
        if (setting->type == SETTING_LIST || setting->type == SETTING_LINES)
                r = put_items(changes, setting, value);
        else if (setting->type == SETTING_SWITCH) {
                text_to_lower(value);
                if (!STR_IN_SET(value, "yes", "y", "true", "on", "1", "no", "n", "false", "off", "0", ""))
                        return refuse(fault, setting->name, "%s must be yes or no, not \"%.48s\"",
                                      setting->name, text);
                r = json_object_set_new(changes, setting->name,
                                        json_boolean(STR_IN_SET(value, "yes", "y", "true", "on", "1")));
        } else if (setting->type == SETTING_NUMBER) {
                double number = strtod(value, &end);
                if (*end || !text_is_made_of(value, DIGITS ".", 0, 16))
                        return refuse(fault, setting->name, "%s must be a number%s, not \"%.48s\"",
                                      setting->name, strchr(value, ',') ? " with no comma in it" : "", text);
                r = json_object_set_new(changes, setting->name, json_real(number));
        } else
                r = json_object_set_new(changes, setting->name, json_string(value));
        if (r < 0)
                return refuse(fault, setting->name, "%s holds bytes that are not UTF-8 text", setting->name);

        auto_json json_t *checked = NULL;
        return check_value(setting, field(changes, setting->name), &checked, fault);
}

static int check_text(const Setting *setting, const json_t *given, json_t **ret, Fault *fault) {
        const char *name = setting->name;
        char mac[MAC_SIZE];

        if (!json_is_string(given))
                return refuse(fault, name, "%s takes text", name);

        auto_free char *text = strdup(json_string_value(given));
        if (!text)
                return -ENOMEM;
        text_make_printable(text);
        if (json_string_length(given) > VALUE_MAX || strchr(json_string_value(given), '\n'))
                return refuse(fault, name, "%s takes one line of at most %d characters", name, VALUE_MAX);
        if (!(setting->flags & SETTING_KEEPS_CASE))
                text_to_lower(text);

        const char *complaint = setting->complain(text);
        /* A key is not repeated: the message goes to screens and logs. */
        if (complaint && (setting->complain == complain_api_key || setting->complain == complain_join_token))
                return refuse(fault, name, "%s %s", name, complaint);
        if (complaint)
                return refuse(fault, name, "%s: \"%.48s%s\" %s", name, text, strlen(text) > 48 ? "..." : "",
                              complaint);

        *ret = json_string(setting->complain == complain_interface && mac_parse(text, mac) ? mac : text);
        return 0;
}

static int check_list(const Setting *setting, const json_t *given, json_t **ret, Fault *fault) {
        auto_json json_t *items = json_array();

        if (!json_is_array(given) || json_array_size(given) > ITEMS_MAX)
                return refuse(fault, setting->name, "%s takes a list of at most %d items", setting->name,
                              ITEMS_MAX);
        for_each_item(entry, given) {
                auto_json json_t *item = NULL;
                int r = check_text(setting, entry, &item, fault);
                if (r < 0)
                        return r;
                if (!array_has_text(items, json_string_value(item)) && json_array_append(items, item) < 0)
                        return -ENOMEM;
        }
        *ret = json_array_size(items) > 0 ? TAKE_PTR(items) : NULL;
        return 0;
}

/* *ret stays NULL for the default. */
static int check_value(const Setting *setting, const json_t *given, json_t **ret, Fault *fault) {
        const char *name = setting->name;
        double number = json_number_value(given);

        if (json_is_null(given) || streq(json_string_value(given), ""))
                return 0;

        switch (setting->type) {
        case SETTING_SWITCH:
                if (!json_is_boolean(given))
                        return refuse(fault, name, "%s must be true or false", name);
                *ret = json_is_true(given) ? json_true() : NULL;
                return 0;
        case SETTING_NUMBER:
                if (json_is_number(given) && number == 0)
                        return 0;
                if (number < setting->min || number > setting->max ||
                    ((setting->flags & SETTING_WHOLE) && number != floor(number)))
                        return refuse(fault, name, "%s must be a %snumber from %.10g to %.10g", name,
                                      setting->flags & SETTING_WHOLE ? "whole " : "", setting->min,
                                      setting->max);
                *ret = number == floor(number) ? json_integer((json_int_t) number) : json_real(number);
                return 0;
        case SETTING_TEXT:
                return check_text(setting, given, ret, fault);
        default:
                return check_list(setting, given, ret, fault);
        }
}

static bool reaches(const json_t *own_addresses, const Address *target, bool exactly) {
        Address own;

        for_each_text(text, own_addresses)
                if (address_parse(text, &own) &&
                    (exactly ? streq(own.text, target->text) : address_is_within(target, &own)))
                        return true;
        return false;
}

static int check_addresses(const json_t *settings, Fault *fault) {
        const json_t *addresses = field(settings, "address");
        bool has_dhcp = !addresses || array_has_text(addresses, "dhcp");
        Address address;

        for_each_text(gateway, field(settings, "gateway")) {
                if (!address_parse(gateway, &address) || startswith(address.text, "fe80:"))
                        continue;
                if (reaches(addresses, &address, true))
                        return refuse(fault, "gateway", "gateway: %s is the node's own address", gateway);
                if (!reaches(addresses, &address, false))
                        return refuse(fault, "gateway",
                                      "gateway: %s is not in the network of a static address of the node",
                                      gateway);
        }

        bool is_managed = address_parse(field_text(settings, "management_address"), &address);
        if (field(settings, "management_interface") && (!is_managed || address.prefix < 0))
                return refuse(
                        fault, "management_interface",
                        "management_interface needs a management_address with its prefix length, such as 192.0.2.10/24");
        if (is_managed && address.prefix < 0 && !has_dhcp && !reaches(addresses, &address, true))
                return refuse(
                        fault, "management_address",
                        "management_address: %s is not one of the node's addresses; give it a prefix length to add it",
                        address.text);
        return 0;
}

static int check_together(const json_t *settings, Fault *fault) {
        const json_t *interfaces = field(settings, "interfaces"), *addresses = field(settings, "address");
        size_t count = json_array_size(interfaces);
        bool is_static = json_array_size(addresses) > (array_has_text(addresses, "dhcp") ? 1 : 0);

        if (field(settings, "bond") && count < 2)
                return refuse(fault, "bond", "a bond needs two or more interfaces");
        if (!field(settings, "bond") && count > 1 && (is_static || field(settings, "vlan")))
                return refuse(fault, "interfaces",
                              "a static address or a VLAN goes on one interface, or on a bond of several");
        if (array_has_text(interfaces, field_text(settings, "management_interface")))
                return refuse(fault, "management_interface",
                              "management_interface must not be one of the interfaces");
        if (field(settings, "admin_key") && field(settings, "admin_key_sha256"))
                return refuse(fault, "admin_key_sha256", "give admin_key or admin_key_sha256, not both");
        if (field(settings, "rack_address") && !field(settings, "join_token"))
                return refuse(fault, "rack_address", "rack_address needs a join_token");
        return check_addresses(settings, fault);
}

int settings_merge(const json_t *base, const json_t *changes, json_t **ret, Fault *fault) {
        auto_json json_t *merged = base ? json_deep_copy(base) : json_object();
        const char *name;
        json_t *given;

        if (!json_is_object(changes))
                return fail(fault, FAULT_INVALID, "the settings must be an object");

        json_object_foreach((json_t *) changes, name, given) {
                const Setting *setting = setting_find(name, fault);
                json_t *value = NULL;

                int r = setting ? check_value(setting, given, &value, fault) : FAULTED;
                if (r < 0)
                        return r;
                if (!value)
                        json_object_del(merged, setting->name);
                else if (json_object_set_new(merged, setting->name, value) < 0)
                        return -ENOMEM;
        }

        int r = check_together(merged, fault);
        if (r >= 0)
                *ret = TAKE_PTR(merged);
        return r;
}

json_t *settings_with(const json_t *settings, unsigned flags) {
        json_t *chosen = json_object();

        for (const Setting *setting = settings_table; setting->name; setting++)
                if ((setting->flags & flags) && field(settings, setting->name))
                        json_object_set(chosen, setting->name, field(settings, setting->name));
        return chosen;
}

json_t *settings_without(const json_t *settings, unsigned flags) {
        json_t *rest = json_deep_copy(settings);

        for (const Setting *setting = settings_table; setting->name; setting++)
                if (setting->flags & flags)
                        json_object_del(rest, setting->name);
        return rest;
}
