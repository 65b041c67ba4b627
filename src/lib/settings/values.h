/* values.h: the forms of the settings' values. Each complain_ function returns NULL, or what is wrong. */
#pragma once

#include <netinet/in.h>

#include "lib/base/macro.h"

typedef struct Address {
        int family;
        uint8_t bytes[16];
        int prefix; /* -1 if there is none. */
        char text[INET6_ADDRSTRLEN];
} Address;

/* IPv4 or IPv6, with or without a /prefix. */
bool address_parse(const char *text, Address *ret);
bool address_is_within(const Address *address, const Address *network);

/* Takes colons, dashes, dots or nothing between the digits; gives colons and lower case. */
#define MAC_SIZE 18
bool mac_parse(const char *text, char out[MAC_SIZE]);

const char *complain_hostname(const char *text);
const char *complain_host(const char *text);
const char *complain_certified_name(const char *text);
const char *complain_ip(const char *text);
const char *complain_own_address(const char *text);
const char *complain_management_address(const char *text);
const char *complain_interface(const char *text);
const char *complain_bond(const char *text);
const char *complain_ssh_key(const char *text);
const char *complain_driver(const char *text);
const char *complain_smt(const char *text);
const char *complain_disk(const char *text);
const char *complain_api_key(const char *text);
const char *complain_sha256(const char *text);

/* A secret, the start of the hash of its node's TLS key, an @ and that node's address. */
#define JOIN_SECRET_DIGITS 24
#define JOIN_PIN_DIGITS 24
const char *complain_join_token(const char *text);
