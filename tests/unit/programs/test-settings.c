/* test-settings.c: settings files as people type them. */
#include "tests/unit/unit.h"

#include "lib/settings/settings.h"

#define MAC "52:54:00:ab:cd:ef"
#define KEY "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
#define PLAIN                                                                                                \
        "{'hostname': 'node1', 'address': ['192.0.2.10/24'], 'dns': ['192.0.2.1', '192.0.2.2'], 'mirror': true}"

static void assert_bytes_give(const char *data, size_t size, const char *expected) {
        auto_json json_t *macs = parse("['" MAC "']"), *wanted = parse(expected);
        auto_settings_file SettingsFile file = {};
        Fault fault = {};

        if (settings_parse(data, size, macs, &file, &fault) < 0)
                assert_string_equal(fault.message, "");

        auto_free char *got = json_dumps(file.settings, JSON_SORT_KEYS),
                       *want = json_dumps(wanted, JSON_SORT_KEYS);
        assert_string_equal(got, want);
}

static void assert_gives(const char *text, const char *expected) {
        assert_bytes_give(text, strlen(text), expected);
}

static void assert_refused(const char *text, const char *message) {
        auto_json json_t *macs = parse("['" MAC "']");
        auto_settings_file SettingsFile file = {};
        Fault fault = {};

        assert_int_equal(settings_parse(text, strlen(text), macs, &file, &fault), FAULTED);
        assert_string_equal(FORMAT("%.*s", (int) strlen(message), fault.message), message);
}

static void test_every_way_of_typing_gives_the_same(void **) {
        static const char *const texts[] = {
                "hostname=node1\naddress=192.0.2.10/24\ndns=192.0.2.1,192.0.2.2\nmirror=yes",
                "\xef\xbb\xbfhostname = node1\r\naddress = 192.0.2.10/24\r\ndns = 192.0.2.1, 192.0.2.2\r\nmirror = true\r\n",
                "hostname = node1\raddress = 192.0.2.10/24\rdns = 192.0.2.1 192.0.2.2\rmirror = on\r",
                "  Host Name :\tNODE1  \n\n\tADDRESS= 192.0.2.10/24\nDNS = 192.0.2.1 ; 192.0.2.2,\n   Mirror = Yes\n",
                "# A note\nhostname = \"node1\" # ours\n; more\naddress='192.0.2.10/24'\ndns = 192.0.2.1\ndns = 192.0.2.2\nmirror=1\nvlan=\n",
                "hostname\u00a0=\u00a0\u201cnode1\u201d\naddress = 192.0.2.10/24\ndns = \"192.0.2.1\", \"192.0.2.2\"\nmirror = y\nencrypt = no",
                "{\"hostname\": \"node1\", \"address\": [\"192.0.2.10/24\"], \"dns\": [\"192.0.2.1\", \"192.0.2.2\"], \"mirror\": true}",
        };

        for (size_t i = 0; i < ELEMENTSOF(texts); i++)
                assert_gives(texts[i], PLAIN);
        assert_gives("{}", "{}");
}

static void test_utf16(void **) {
        static const char little[] = "\xff\xfev\0l\0a\0n\0=\0"
                                     "7\0\r\0\n\0",
                          big[] = "\xfe\xff\0v\0l\0a\0n\0=\0"
                                  "7";

        assert_bytes_give(little, sizeof(little) - 1, "{'vlan': 7}");
        assert_bytes_give(big, sizeof(big) - 1, "{'vlan': 7}");
}

static void test_a_section_is_for_its_machine_alone(void **) {
        assert_gives("hostname = any\ndns = 192.0.2.1\nvlan = 5\n"
                     "[52-54-00-AB-CD-EF]\nhostname = ours\ndns = 192.0.2.9\n"
                     "[52:54:00:00:00:01]\nhostname = theirs\nvlan = wrong\n",
                     "{'hostname': 'ours', 'dns': ['192.0.2.9'], 'vlan': 5}");
}

static void test_keys_and_serial_numbers_keep_their_case(void **) {
        assert_gives("ssh_key = " KEY
                     " Ann, at home\nPool-Disks = S4EWNX0R, nvme1n1\ninterface = 5254.00AB.CDEF",
                     "{'ssh_keys': ['" KEY
                     " Ann, at home'], 'pool_disks': ['S4EWNX0R', 'nvme1n1'], 'interfaces': ['" MAC "']}");
}

static void test_a_mistake_has_its_line_and_cause(void **) {
        static const char *const cases[][2] = {
                { "\r\n\r\nhostnme = a", "line 3: there is no setting \"hostnme\"; is it hostname?" },
                { "vlan = 1\njust words", "line 2: expected NAME = VALUE" },
                { "vlan = 1\n\nVLAN = 2", "line 3: vlan is set on line 1 already" },
                { "", "the file holds no setting" },
                { "# vlan = 1\n", "the file holds no setting" },
                { "vlan = 4095", "line 1: vlan must be a whole number from 1 to 4094" },
                { "vlan = 1.5", "line 1: vlan must be a whole number" },
                { "cpu_overcommit = 1,5", "line 1: cpu_overcommit must be a number with no comma" },
                { "mirror = maybe", "line 1: mirror must be yes or no" },
                { "hostname = a_b", "line 1: hostname: \"a_b\" is not a host name" },
                { "hostname = caf\xe9", "line 1: hostname holds bytes that are not UTF-8" },
                { "address = 192.0.2.10", "line 1: address: \"192.0.2.10\" needs its prefix length" },
                { "address = 192.0.2.0/24", "line 1: address: \"192.0.2.0/24\" is the first or last" },
                { "dns = 192.0.2.1\ndns = 192.0.2.010", "line 2: dns: \"192.0.2.010\" is not an IP address" },
                { "ntp = 192.0.2.300", "line 1: ntp: \"192.0.2.300\" is neither" },
                { "gateway = 192.0.3.1\naddress = 192.0.2.10/24",
                  "line 1: gateway: 192.0.3.1 is not in the network" },
                { "address = 192.0.2.10/24\ngateway = 192.0.2.10",
                  "line 2: gateway: 192.0.2.10 is the node's own" },
                { "address = 192.0.2.10/24\nmanagement_address = 192.0.2.11",
                  "line 2: management_address: 192.0.2.11 is not one" },
                { "interfaces = eno1\nbond = 802.3ad", "line 2: a bond needs two" },
                { "interfaces = eno1 eno2\nvlan = 3", "line 1: a static address or a VLAN goes on one" },
                { "ssh_key = ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAB",
                  "line 1: ssh_keys: \"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAB\" is cut short" },
                { "ssh_key = -----BEGIN OPENSSH PRIVATE KEY-----",
                  "line 1: ssh_keys: \"-----BEGIN OPENSSH PRIVATE KEY-----\" is a private key" },
                { "admin_key = hunter2", "line 1: admin_key must be e2b_" },
                { "[network]\nvlan = 3", "line 2: its section [network] must be named by a MAC address" },
                { "{\\rtf1\\ansi hostname = a}", "the file is rich text" },
                { "{\n\"vlan\": }", "line 2: not valid JSON" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++)
                assert_refused(cases[i][0], cases[i][1]);
}

static void test_a_change_keeps_the_rest_and_what_a_newer_release_stored(void **) {
        auto_json json_t *base = parse("{'hostname': 'a', 'vlan': 3, 'ntp': ['b'], 'from_the_future': 1}"),
                         *merged = NULL;
        auto_json json_t *changes = parse("{'vlan': 0, 'ntp': [], 'driver': 'QEMU'}");
        auto_json json_t *wanted = parse("{'hostname': 'a', 'driver': 'qemu', 'from_the_future': 1}");

        assert_int_equal(settings_merge(base, changes, &merged, &(Fault) {}), 0);
        assert_true(json_equal(merged, wanted));
}

static void test_a_value_cannot_add_a_line_to_another_file(void **) {
        static const char *const changes[] = { "{'ssh_keys': ['" KEY " a\\n" KEY "']}", "{'ntp': ['a\\nb']}",
                                               "{'hostname': 'a\\rb'}", "{'tls_names': ['a,IP:192.0.2.1']}" };

        for (size_t i = 0; i < ELEMENTSOF(changes); i++) {
                auto_json json_t *change = parse(changes[i]), *merged = NULL;
                assert_int_equal(settings_merge(NULL, change, &merged, &(Fault) {}), FAULTED);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_every_way_of_typing_gives_the_same),
                cmocka_unit_test(test_utf16),
                cmocka_unit_test(test_a_section_is_for_its_machine_alone),
                cmocka_unit_test(test_keys_and_serial_numbers_keep_their_case),
                cmocka_unit_test(test_a_mistake_has_its_line_and_cause),
                cmocka_unit_test(test_a_change_keeps_the_rest_and_what_a_newer_release_stored),
                cmocka_unit_test(test_a_value_cannot_add_a_line_to_another_file),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
