/* target.c: parses and formats the addresses and the names that rules are about. */
#include "lib/netpolicy/target.h"

#include <arpa/inet.h>

#include "lib/base/text.h"

#define LABEL_MAX 63

IpText ip_format(Ip ip) {
        IpText out;

        inet_ntop(AF_INET, &(uint32_t) { htonl(ip) }, out.text, sizeof(out.text));
        return out;
}

bool ip_parse(const char *text, Ip *ret) {
        uint32_t address;

        if (!text || inet_pton(AF_INET, text, &address) != 1)
                return false;
        *ret = ntohl(address);
        return true;
}

bool host_name_parse(const char *text, size_t length, char ret[HOST_NAME_SIZE]) {
        ret[0] = '\0';
        if (length > 0 && text[length - 1] == '.')
                length--;
        if (length >= HOST_NAME_SIZE)
                return false;

        memcpy(ret, text, length);
        ret[length] = '\0';
        text_to_lower(ret);

        for (const char *label = ret;; label++) {
                size_t size = strspn(label, LETTERS DIGITS "-_");
                if (size == 0 || size > LABEL_MAX)
                        break;
                if (label + size == ret + length && strspn(label, DIGITS) < size)
                        return true;

                label += size;
                if (*label != '.')
                        break;
        }
        ret[0] = '\0';
        return false;
}

bool authority_parse(const char *text, size_t length, char ret_name[HOST_NAME_SIZE], uint16_t *ret_port) {
        const char *colon = memchr(text, ':', length);
        size_t host_length = colon ? (size_t) (colon - text) : length;
        int64_t port = 0;
        Ip ip;

        ret_name[0] = '\0';
        if (length > HOST_NAME_SIZE + strlen(":65535") ||
            (colon && (parse_decimal(FORMAT("%.*s", (int) (length - host_length - 1), colon + 1), UINT16_MAX,
                                     &port) < 0 ||
                       port == 0)))
                return false;

        *ret_port = (uint16_t) port;
        return host_name_parse(text, host_length, ret_name) ||
               ip_parse(FORMAT("%.*s", (int) host_length, text), &ip);
}
