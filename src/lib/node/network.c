/* network.c: finds the network cards, and writes systemd-networkd's files for them. */
#include "lib/node/network.h"

#include <arpa/inet.h>
#include <glob.h>
#include <ifaddrs.h>
#include <libgen.h>
#include <net/if.h>
#include <sys/stat.h>

#include "lib/settings/values.h"

#define UNITS "/run/systemd/network"
#define BOND "space-bond"
#define VLAN "space-vlan"

DEFINE_CLEANUP(struct ifaddrs *, freeifaddrs)

json_t *network_cards(void) {
        auto_cleanup(globfree) glob_t devices = {};
        json_t *cards = json_array();

        (void) glob("/sys/class/net/*/device", 0, NULL, &devices);
        for (size_t i = 0; i < devices.gl_pathc; i++) {
                auto_free char *driver = realpath(FORMAT("%s/driver", devices.gl_pathv[i]), NULL);
                char *directory = dirname(devices.gl_pathv[i]), mac[64] = "";
                int64_t carrier = 0;

                /* A bond gives its cards one address. */
                if (file_read_line(AT_FDCWD, FORMAT("%s/bonding_slave/perm_hwaddr", directory), mac,
                                   sizeof(mac)) < 0)
                        (void) file_read_line(AT_FDCWD, FORMAT("%s/address", directory), mac, sizeof(mac));
                (void) file_read_number(AT_FDCWD, FORMAT("%s/carrier", directory), "", &carrier);
                json_array_append_new(cards, json_pack("{ss ss sb ss}", "name", basename(directory), "mac",
                                                       mac, "link", carrier == 1, "driver",
                                                       driver ? basename(driver) : ""));
        }
        return cards;
}

json_t *network_macs(void) {
        auto_json json_t *cards = network_cards();
        json_t *macs = json_array();

        for_each_item(card, cards)
                json_array_append(macs, field(card, "mac"));
        return macs;
}

void network_announce_cards(void) {
        auto_json json_t *cards = network_cards();

        for_each_item(card, cards)
                (void) file_write(AT_FDCWD, FORMAT("/sys/class/net/%s/uevent", field_text(card, "name")),
                                  "add");
}

json_t *network_addresses(void) {
        auto_cleanup(freeifaddrsp) struct ifaddrs *all = NULL;
        json_t *addresses = json_array();

        (void) getifaddrs(&all);
        for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
                const struct sockaddr_in *v4 = (const void *) entry->ifa_addr;
                const struct sockaddr_in6 *v6 = (const void *) entry->ifa_addr;
                char text[INET6_ADDRSTRLEN];

                if (!entry->ifa_addr || (entry->ifa_flags & IFF_LOOPBACK) ||
                    streq(entry->ifa_name, SELFTEST_LINK))
                        continue;
                if ((v4->sin_family == AF_INET && inet_ntop(AF_INET, &v4->sin_addr, text, sizeof(text))) ||
                    (v6->sin6_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr) &&
                     inet_ntop(AF_INET6, &v6->sin6_addr, text, sizeof(text))))
                        json_array_append_new(addresses, json_string(text));
        }
        return addresses;
}

/* Replaces a card's name in the settings with its MAC address, which neither a new kernel nor a new card
 * beside it can change. */
static int pin_card(const json_t *cards, const char *setting, json_t *value, Fault *fault) {
        auto_buffer Buffer known = {};

        for_each_item(card, cards) {
                if (strcasecmp(field_text_or(card, "name", ""), json_string_value(value)) == 0 ||
                    field_is(card, "mac", json_string_value(value)))
                        return json_string_set(value, field_text(card, "mac")) < 0 ? -ENOMEM : 0;
                (void) buffer_printf(&known, "%s%s (%s)", known.size ? ", " : "", field_text(card, "name"),
                                     field_text(card, "mac"));
        }
        return fail_field(fault, FAULT_INVALID, setting, "%s: this machine has no network card %s; it has %s",
                          setting, json_string_value(value), known.size ? buffer_data(&known) : "none");
}

static bool needs_one_card(const json_t *settings) {
        for_each_text(address, field(settings, "address"))
                if (!streq(address, "dhcp"))
                        return true;
        return field(settings, "vlan") || (strchr(field_text_or(settings, "management_address", ""), '/') &&
                                           !field(settings, "management_interface"));
}

static int choose_card(json_t *settings, const json_t *cards, Fault *fault) {
        auto_json json_t *all = json_array(), *linked = json_array();

        for_each_item(card, cards)
                if (!field_is(card, "mac", field_text(settings, "management_interface"))) {
                        json_array_append(all, field(card, "mac"));
                        if (field_bool(card, "link"))
                                json_array_append(linked, field(card, "mac"));
                }

        json_t *chosen = json_array_size(all) == 1 ? all : linked;
        if (json_array_size(chosen) != 1)
                return fail_field(
                        fault, FAULT_INVALID, field(settings, "address") ? "address" : "vlan",
                        "%zu of this machine's network cards have a link; say in interfaces which one is meant",
                        json_array_size(linked));
        return json_object_set(settings, "interfaces", chosen) < 0 ? -ENOMEM : 0;
}

int network_check(json_t *settings, Fault *fault) {
        auto_json json_t *cards = network_cards(), *none = json_object(), *again = NULL;
        json_t *management = field(settings, "management_interface");

        int r = management ? pin_card(cards, "management_interface", management, fault) : 0;
        for_each_item(interface, field(settings, "interfaces"))
                if (r >= 0)
                        r = pin_card(cards, "interfaces", interface, fault);
        if (r >= 0 && !field(settings, "interfaces") && needs_one_card(settings))
                r = choose_card(settings, cards, fault);

        /* A name and a MAC address may have meant the same card. */
        auto_json json_t *network = settings_with(settings, SETTING_NETWORK);
        return r < 0 ? r : settings_merge(none, network, &again, fault);
}

static int write_unit(const char *name, const char *text) {
        return file_replace(FORMAT(UNITS "/%s", name), text, 0644, 0);
}

/* Writes the unit of a link that takes no address by itself, such as one that carries a bond or a VLAN. */
static int write_carrier(const char *name, const char *match, const char *carried) {
        auto_buffer Buffer text = {};

        int r = buffer_printf(&text,
                              "[Match]\n%s\n\n[Network]\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n%s\n",
                              match, carried);
        return r < 0 ? r : write_unit(name, buffer_data(&text));
}

static int write_addresses(const json_t *settings, const char *match) {
        const json_t *addresses = field(settings, "address");
        const char *management = field_text_or(settings, "management_address", "");
        bool has_dhcp = !addresses || array_has_text(addresses, "dhcp");
        auto_buffer Buffer text = {};

        int r = buffer_printf(&text, "[Match]\n%s\n\n[Network]\nDHCP=%s\nIPv6AcceptRA=%s\n", match,
                              has_dhcp ? "yes" : "no", has_dhcp ? "yes" : "no");
        for_each_text(address, addresses)
                if (r >= 0 && !streq(address, "dhcp"))
                        r = buffer_printf(&text, "Address=%s\n", address);
        if (r >= 0 && strchr(management, '/') && !field(settings, "management_interface"))
                r = buffer_printf(&text, "Address=%s\n", management);
        for_each_text(gateway, field(settings, "gateway"))
                if (r >= 0)
                        r = buffer_printf(&text, "Gateway=%s\n", gateway);
        for_each_text(server, field(settings, "dns"))
                if (r >= 0)
                        r = buffer_printf(&text, "DNS=%s\n", server);

        /* The DHCP client identifies itself by MAC address, so that the firmware, the installer and the node
         * all get the same lease. */
        const char *use_dns = field(settings, "dns") ? "no" : "yes";
        if (r >= 0)
                r = buffer_printf(
                        &text,
                        "\n[DHCPv4]\nClientIdentifier=mac\nUseHostname=no\nUseDNS=%s\n\n[DHCPv6]\nUseHostname=no\nUseDNS=%s\n",
                        use_dns, use_dns);
        return r < 0 ? r : write_unit("40-space.network", buffer_data(&text));
}

int network_write(const json_t *settings) {
        auto_cleanup(globfree) glob_t old = {};
        char match[2200] = "Type=ether\nKind=!*";
        int r = 0;

        (void) mkdir(UNITS, 0755);
        (void) glob(UNITS "/*-space*", 0, NULL, &old);
        for (size_t i = 0; i < old.gl_pathc; i++)
                (void) unlink(old.gl_pathv[i]);

        if (field(settings, "management_interface"))
                r = write_carrier(
                        "10-space-management.network",
                        FORMAT("PermanentMACAddress=%s", field_text(settings, "management_interface")),
                        FORMAT("Address=%s", field_text(settings, "management_address")));
        if (field(settings, "interfaces"))
                text_set(match, "PermanentMACAddress=%s", JOIN(field(settings, "interfaces"), " "));

        if (r >= 0 && field(settings, "bond")) {
                r = write_unit(
                        "20-space-bond.netdev",
                        FORMAT("[NetDev]\nName=" BOND
                               "\nKind=bond\nMACAddress=%s\n\n[Bond]\nMode=%s\nMIIMonitorSec=100ms\nTransmitHashPolicy=layer3+4\n",
                               json_string_value(json_array_get(field(settings, "interfaces"), 0)),
                               field_text(settings, "bond")));
                if (r >= 0)
                        r = write_carrier("20-space-bond.network", match, "Bond=" BOND);
                text_set(match, "Name=" BOND);
        }
        if (r >= 0 && field(settings, "vlan")) {
                r = write_unit("30-space-vlan.netdev",
                               FORMAT("[NetDev]\nName=" VLAN "\nKind=vlan\n\n[VLAN]\nId=%d\n",
                                      (int) field_int(settings, "vlan")));
                if (r >= 0)
                        r = write_carrier("30-space-vlan.network", match, "VLAN=" VLAN);
                text_set(match, "Name=" VLAN);
        }
        return r < 0 ? r : write_addresses(settings, match);
}

int network_restart(Fault *fault) {
        auto_json json_t *cards = network_cards();

        (void) ATTEMPT("systemctl", "stop", "systemd-networkd.socket", "systemd-networkd.service");
        (void) ATTEMPT("ip", "link", "delete", VLAN);
        (void) ATTEMPT("ip", "link", "delete", BOND);
        for_each_item(card, cards)
                (void) ATTEMPT("ip", "address", "flush", "scope", "global", "dev", field_text(card, "name"));
        (void) ATTEMPT("systemctl", "reset-failed", "systemd-networkd.service");
        return RUN(fault, "systemctl", "start", "systemd-networkd.service");
}
