/* target.h: where a connection goes: an address, a port and perhaps a name. */
#pragma once

#include <netinet/in.h>

#include "lib/base/macro.h"

#define HOST_NAME_SIZE 254

/* IPv4, in host order. Guests have no IPv6. */
typedef uint32_t Ip;

typedef struct IpText {
        char text[INET_ADDRSTRLEN];
} IpText;

IpText ip_format(Ip ip);
bool ip_parse(const char *text, Ip *ret);

static inline Ip ip_mask(int64_t bits) {
        return bits == 0 ? 0 : UINT32_MAX << (32 - bits);
}

static inline Ip ip_from_bytes(const uint8_t bytes[4]) {
        return (Ip) bytes[0] << 24 | (Ip) bytes[1] << 16 | (Ip) bytes[2] << 8 | bytes[3];
}

/* Normalizes a host name to lower case with no final dot. Returns false, and an empty name, for an address or
 * for anything else that is not a host name. */
bool host_name_parse(const char *text, size_t length, char ret[HOST_NAME_SIZE]);

/* Parses "host" or "host:port". The name is empty for an IPv4 address, and the port is 0 if there is none. */
bool authority_parse(const char *text, size_t length, char ret_name[HOST_NAME_SIZE], uint16_t *ret_port);

typedef struct Target {
        char name[HOST_NAME_SIZE]; /* Empty if none is known. */
        Ip ip;
        uint16_t port;
        /* For a question about a name that nobody has looked up. No rule for addresses applies then. */
        bool lacks_address;
} Target;
