/* values.c: checks the form of single values. Each complain_*() returns NULL for a good one, and otherwise
 * the rest of a sentence that says what is wrong. */
#include "lib/settings/values.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <net/if.h>

#include "lib/base/encoding.h"
#include "lib/base/key_format.h"
#include "lib/base/text.h"

#define LABEL_MAX 63
#define DOMAIN_MAX 253

bool address_parse(const char *text, Address *ret) {
        size_t length = text ? strcspn(text, "/") : 0;
        if (length == 0 || length >= INET6_ADDRSTRLEN)
                return false;

        *ret = (Address) { .family = memchr(text, ':', length) ? AF_INET6 : AF_INET };
        int64_t prefix = -1;
        if (inet_pton(ret->family, FORMAT("%.*s", (int) length, text), ret->bytes) != 1 ||
            (text[length] &&
             parse_decimal(text + length + 1, ret->family == AF_INET ? 32 : 128, &prefix) < 0))
                return false;

        ret->prefix = (int) prefix;
        return inet_ntop(ret->family, ret->bytes, ret->text, sizeof(ret->text));
}

bool address_is_within(const Address *address, const Address *network) {
        for (int bit = 0; bit < network->prefix; bit++)
                if ((address->bytes[bit / 8] ^ network->bytes[bit / 8]) & (0x80 >> bit % 8))
                        return false;
        return address->family == network->family;
}

bool mac_parse(const char *text, char out[MAC_SIZE]) {
        size_t digits = 0;

        for (; *text; text++) {
                if (strchr(":-. ", *text))
                        continue;
                if (!isxdigit((unsigned char) *text) || digits == 12)
                        return false;
                out[digits + digits / 2] = (char) tolower((unsigned char) *text);
                if (++digits % 2 == 0)
                        out[digits / 2 * 3 - 1] = digits == 12 ? '\0' : ':';
        }
        return digits == 12;
}

static bool is_domain(const char *text) {
        if (!text_is_made_of(text, LETTERS DIGITS "-.", 1, DOMAIN_MAX))
                return false;

        for (;; text++) {
                size_t length = strcspn(text, ".");
                if (length == 0 || length > LABEL_MAX || text[0] == '-' || text[length - 1] == '-')
                        return false;
                /* All digits at the end is a mistyped address. */
                if (text[length] == '\0')
                        return strspn(text, DIGITS) < length;
                text += length;
        }
}

const char *complain_hostname(const char *text) {
        return is_domain(text) && strlen(text) <= LABEL_MAX
                       ? NULL
                       : "is not a host name: use up to 63 letters, digits, dashes and dots, such as node1.example.com";
}

static bool is_for_one_host(const Address *address) {
        static const uint8_t zero[16];

        if (address->family == AF_INET)
                return address->bytes[0] != 0 && address->bytes[0] != 127 && address->bytes[0] < 224;
        return address->bytes[0] != 0xff && memcmp(address->bytes, zero, 15) != 0;
}

const char *complain_ip(const char *text) {
        Address address;

        if (!address_parse(text, &address))
                return "is not an IP address, such as 192.0.2.1";
        if (address.prefix >= 0)
                return "must be an address alone, without a /prefix";
        return is_for_one_host(&address) ? NULL : "is not the address of a host on a network";
}

const char *complain_host(const char *text) {
        return is_domain(text) || !complain_ip(text) ? NULL : "is neither a host name nor an IP address";
}

const char *complain_certified_name(const char *text) {
        const char *parent = startswith(text, "*.");
        return parent && is_domain(parent) ? NULL : complain_host(text);
}

const char *complain_own_address(const char *text) {
        Address address;

        if (streq(text, "dhcp"))
                return NULL;
        if (!address_parse(text, &address))
                return "is neither dhcp nor an address with its prefix length, such as 192.0.2.10/24";
        if (address.prefix <= 0)
                return "needs its prefix length after a slash: /24 for the netmask 255.255.255.0";
        if (address.family == AF_INET && address.prefix < 31) {
                uint32_t number, mask = UINT32_MAX >> address.prefix;
                memcpy(&number, address.bytes, sizeof(number));
                if ((ntohl(number) & mask) == 0 || (ntohl(number) & mask) == mask)
                        return "is the first or last address of its network, which no host may have";
        }
        return is_for_one_host(&address) ? NULL : "is not the address of a host on a network";
}

const char *complain_management_address(const char *text) {
        return strchr(text, '/') ? complain_own_address(text) : complain_ip(text);
}

const char *complain_interface(const char *text) {
        char mac[MAC_SIZE];

        return mac_parse(text, mac) || text_is_made_of(text, LETTERS DIGITS "_-.", 1, IFNAMSIZ - 1)
                       ? NULL
                       : "is neither the name of a network card, such as eno1, nor a MAC address";
}

const char *complain_bond(const char *text) {
        return STR_IN_SET(text, "active-backup", "802.3ad", "balance-xor", "balance-tlb", "balance-alb",
                          "balance-rr")
                       ? NULL
                       : "must be active-backup, 802.3ad (LACP), balance-xor, balance-tlb, balance-alb or balance-rr";
}

const char *complain_ssh_key(const char *text) {
        size_t type_length = strcspn(text, " \t");
        const char *type = FORMAT("%.*s", (int) type_length, text);
        const char *encoded = text + type_length + strspn(text + type_length, " \t");
        auto_buffer Buffer blob = {};

        if (strstr(text, "PRIVATE KEY"))
                return "is a private key: give the public one, from the file that ends in .pub";
        if (!STR_IN_SET(type, "ssh-ed25519", "ssh-rsa", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384",
                        "ecdsa-sha2-nistp521", "sk-ssh-ed25519@openssh.com",
                        "sk-ecdsa-sha2-nistp256@openssh.com"))
                return "is not a public key as OpenSSH writes it, such as: ssh-ed25519 AAAA... comment";

        /* A key is strings with their lengths, the first of which repeats its type. */
        size_t offset = 0, strings = 0;
        if (base64_decode(encoded, strcspn(encoded, " \t"), &blob) >= 0)
                for (uint32_t length; offset + sizeof(length) <= blob.size; strings++) {
                        memcpy(&length, buffer_data(&blob) + offset, sizeof(length));
                        offset += sizeof(length) + ntohl(length);
                }
        if (strings < (streq(type, "ssh-ed25519") ? 2 : 3) || offset != blob.size ||
            blob.size < 4 + type_length || memcmp(buffer_data(&blob) + 4, type, type_length) != 0)
                return "is cut short or mistyped; a key must stand on one line";
        return NULL;
}

const char *complain_driver(const char *text) {
        return STR_IN_SET(text, "firecracker", "qemu-kvm", "qemu", "auto")
                       ? NULL
                       : "must be firecracker, qemu-kvm, qemu or auto";
}

const char *complain_smt(const char *text) {
        return STR_IN_SET(text, "auto", "on", "off") ? NULL : "must be auto, on or off";
}

const char *complain_disk(const char *text) {
        return text_is_made_of(text, LETTERS DIGITS "/_-.:+#@=", 1, 200)
                       ? NULL
                       : "is neither the name of a disk, such as nvme0n1, nor a serial number";
}

const char *complain_api_key(const char *text) {
        return text_is_made_of(startswith(text, KEY_PREFIX), LOWER_HEX, KEY_HEX_DIGITS, KEY_HEX_DIGITS)
                       ? NULL
                       : "must be " KEY_PREFIX " and 40 random hex digits: echo " KEY_PREFIX
                         "$(openssl rand -hex 20)";
}

const char *complain_sha256(const char *text) {
        return text_is_made_of(text, LOWER_HEX, 64, 64) ? NULL : "must be 64 hex digits";
}

const char *complain_join_token(const char *text) {
        size_t digits = strspn(text, LOWER_HEX);

        return digits == JOIN_SECRET_DIGITS + JOIN_PIN_DIGITS && text[digits] == '@' &&
                               !complain_ip(text + digits + 1)
                       ? NULL
                       : "must be what 'spacectl rack token' prints: 48 hex digits, an @ and an address";
}
