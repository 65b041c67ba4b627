/* http.c: matches a credential's hosts, and parses a proxy's URL. */
#include "lib/egress/http.h"

#include <ctype.h>
#include <stdlib.h>

#include "lib/base/text.h"

bool secret_fits_header(const char *secret, size_t length) {
        for (size_t i = 0; i < length; i++)
                if (secret[i] < ' ' || secret[i] > '~' || (secret[i] == ' ' && (i == 0 || i + 1 == length)))
                        return false;
        return true;
}

bool hosts_cover(const json_t *hosts, const char *name) {
        size_t length = strlen(name);

        for_each_text(host, hosts) {
                const char *suffix = startswith(host, "*");

                if (suffix ? length > strlen(suffix) && streq(name + length - strlen(suffix), suffix)
                           : streq(name, host))
                        return true;
        }
        return false;
}

static bool unescape(const char *text, const char *end, char *out, size_t size) {
        for (; text < end && size > 1; size--) {
                bool is_escaped = text[0] == '%' && isxdigit((unsigned char) text[1]) &&
                                  isxdigit((unsigned char) text[2]);

                *out = (char) (is_escaped ? strtol(FORMAT("%.2s", text + 1), NULL, 16) : *text);
                if (iscntrl((unsigned char) *out++) || (!is_escaped && strchr(" /?#@", *text)))
                        return false;
                text += is_escaped ? 3 : 1;
        }
        return text == end;
}

bool proxy_parse(const char *url, Proxy *ret) {
        const char *rest = startswith(url, "http://"), *at = rest ? strrchr(rest, '@') : NULL;
        int64_t port;

        *ret = (Proxy) {};
        if (!rest || (at && !unescape(rest, at, ret->login, sizeof(ret->login))))
                return false;

        const char *host = at ? at + 1 : rest;
        size_t length = strspn(host, LETTERS DIGITS ".-");
        if (length == 0 || length >= sizeof(ret->host) || host[length] != ':')
                return false;

        const char *digits = host + length + 1;
        size_t count = strspn(digits, DIGITS);
        if (!STR_IN_SET(digits + count, "", "/") ||
            parse_decimal(FORMAT("%.*s", (int) count, digits), UINT16_MAX, &port) < 0 || port == 0)
                return false;

        text_set(ret->host, "%.*s", (int) length, host);
        ret->port = (uint16_t) port;
        return true;
}
